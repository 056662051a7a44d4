/* The statements that come before and after the schema's script. */
#ifndef RMI_MYSQL_DEPLOY_H
#define RMI_MYSQL_DEPLOY_H

#include "store/driver.h"

void rmi_mysql_schema_preamble(const rmi_config *config, rmi_buffer *out);
void rmi_mysql_schema_grants(const rmi_config *config, const char *role, bool may_write, rmi_buffer *out);

#endif
