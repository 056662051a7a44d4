#include "mysql/deploy.h"

#include <stdio.h>
#include <string.h>

static void preamble(const rmi_config *config, rmi_buffer *out)
{
    if (config->schema != NULL)
        rmi_buffer_printf(out, "CREATE DATABASE IF NOT EXISTS `%s`;\n\nUSE `%s`;\n\n", config->schema,
                          config->schema);
}

static void grants(const rmi_config *config, const char *role, bool may_write, rmi_buffer *out)
{
    (void)config;
    static const char *const routines[] = {"rm_write", "rm_ring", "rm_send", "rm_send_bytes"};
    const char *at = strrchr(role, '@');
    char account[RMI_MAX_ROLE_BYTES + sizeof "''@''"];
    if (at == NULL)
        (void)snprintf(account, sizeof account, "'%s'", role);
    else
        (void)snprintf(account, sizeof account, "'%.*s'@'%s'", (int)(at - role), role, at + 1);

    /* Otherwise MariaDB would create a misspelt account, with no password. */
    rmi_buffer_add_text(
        out, "SET sql_mode = IF(VERSION() LIKE '%MariaDB%', 'NO_AUTO_CREATE_USER', @@sql_mode);\n");
    for (const char *const *table = rmi_tables; *table != NULL; table++)
        rmi_buffer_printf(out, "GRANT %s ON %s TO %s;\n",
                          may_write ? "SELECT, INSERT, UPDATE, DELETE" : "SELECT",
                          rmi_table_for(*table, may_write), account);
    rmi_buffer_printf(out, "GRANT SELECT ON rm_waiting TO %s;\n", account);
    if (!may_write) {
        rmi_buffer_printf(out, "GRANT SELECT (queue_id, message_count) ON rm_record TO %s;\n", account);
        return;
    }
    rmi_buffer_printf(out, "GRANT SELECT, INSERT, UPDATE, DELETE ON rm_step TO %s;\n", account);
    for (size_t i = 0; i < sizeof routines / sizeof *routines; i++)
        rmi_buffer_printf(out, "GRANT EXECUTE ON PROCEDURE %s TO %s;\n", routines[i], account);
    rmi_buffer_printf(out,
                      "-- Only XA needs this, and only MySQL runs it.\n"
                      "/*!80000 GRANT XA_RECOVER_ADMIN ON *.* TO %s */;\n",
                      account);
}

extern const char rmi_schema_mysql[], rmi_mysql_2[];

const rmi_deployment rmi_mysql_deployment = {
    .schema_sql = rmi_schema_mysql,
    .migration_sql = rmi_mysql_2,
    .preamble = preamble,
    .grants = grants,
    .lock_sql = "SELECT GET_LOCK(SHA2(CONCAT_WS('.', DATABASE(), 'rm_deploy'), 224), 50)",
};
