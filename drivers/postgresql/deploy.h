/* The statements that come before and after the schema's script. */
#ifndef RMI_POSTGRESQL_DEPLOY_H
#define RMI_POSTGRESQL_DEPLOY_H

#include "store/driver.h"

void rmi_postgresql_schema_preamble(const rmi_config *config, rmi_buffer *out);
void rmi_postgresql_schema_grants(const rmi_config *config, const char *role, bool may_write,
                                  rmi_buffer *out);

#endif
