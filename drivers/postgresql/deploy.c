#include "postgresql/deploy.h"

static void preamble(const rmi_config *config, rmi_buffer *out)
{
    if (config->schema == NULL)
        return;
    /* CREATE SCHEMA IF NOT EXISTS needs the right to create one even when it exists. */
    rmi_buffer_printf(
        out,
        "DO $$ BEGIN IF to_regnamespace('\"%s\"') IS NULL THEN CREATE SCHEMA \"%s\"; END IF; END $$;\n\n"
        "SET search_path = \"%s\";\n\n",
        config->schema, config->schema, config->schema);
}

static void grants(const rmi_config *config, const char *role, bool may_write, rmi_buffer *out)
{
    /* GRANT itself only warns when it grants nothing. */
    rmi_buffer_add_text(out, "DO $$ BEGIN IF NOT has_table_privilege('rm_meta', 'SELECT WITH GRANT OPTION') "
                             "THEN RAISE insufficient_privilege USING MESSAGE = 'only the owner of the "
                             "tables can grant'; END IF; END $$;\n");
    if (config->schema != NULL)
        rmi_buffer_printf(out, "GRANT USAGE ON SCHEMA \"%s\" TO \"%s\";\n", config->schema, role);
    rmi_buffer_printf(out, "GRANT %s rm_server",
                      may_write ? "SELECT, INSERT, UPDATE, DELETE ON rm_piece," : "SELECT ON");
    for (const char *const *table = rmi_tables; *table != NULL; table++)
        rmi_buffer_printf(out, ", %s", rmi_table_for(*table, may_write));
    rmi_buffer_printf(out, " TO \"%s\";\nGRANT SELECT ON rm_waiting TO \"%s\";\n", role, role);
    if (may_write)
        rmi_buffer_printf(
            out, "GRANT EXECUTE ON FUNCTION rm_send(text, text), rm_send(text, bytea) TO \"%s\";\n", role);
    else
        rmi_buffer_printf(out, "GRANT SELECT (queue_id, message_count) ON rm_record TO \"%s\";\n", role);
}

extern const char rmi_schema_postgresql[], rmi_postgresql_2[];

const rmi_deployment rmi_postgresql_deployment = {
    .schema_sql = rmi_schema_postgresql,
    .migration_sql = rmi_postgresql_2,
    .preamble = preamble,
    .grants = grants,
    /* A session lock, since only a new transaction is sure to see what the last holder created. */
    .lock_sql = "SELECT 1 FROM pg_advisory_lock(hashtext('rm_deploy'), 0)",
    .end_sql = "RESET search_path",
};
