/* Logging in with libpq itself, as an ODBC connection string says. */
#ifndef RMI_POSTGRESQL_LOGIN_H
#define RMI_POSTGRESQL_LOGIN_H

#include <libpq-fe.h>

#include "config/config.h"

/* Prints nothing and words no error. The caller finishes @p out even after a failure. RM_UNSUPPORTED: a
 * pooler has refused a start-up option. */
rm_status rmi_postgresql_log_in(const rmi_config *config, const char *odbc, PGconn **out);
/* After psqlODBC has failed to connect, for which it has only one code: tries again to learn the server's.
 * The text of the first failure stays. */
rm_status rmi_postgresql_explain_refusal(const rmi_config *config, const char *odbc);
rm_status rmi_postgresql_refuse_pooler(const rmi_config *config);

#endif
