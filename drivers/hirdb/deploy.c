#include "hirdb/deploy.h"

static void grants(const rmi_config *config, const char *role, bool may_write, rmi_buffer *out)
{
    (void)config;
    if (may_write)
        rmi_buffer_printf(out,
                          "GRANT SELECT, INSERT ON rm_lent TO %s;\nGRANT SELECT ON rm_open_record TO %s;\n",
                          role, role);
    for (const char *const *table = rmi_tables; *table != NULL; table++)
        rmi_buffer_printf(out, "GRANT %s ON %s TO %s;\n",
                          may_write ? "SELECT, INSERT, UPDATE, DELETE" : "SELECT",
                          rmi_table_for(*table, may_write), role);
}

extern const char rmi_schema_hirdb[], rmi_hirdb_2[];

const rmi_deployment rmi_hirdb_deployment = {
    .schema_sql = rmi_schema_hirdb,
    .migration_sql = rmi_hirdb_2,
    .grants = grants,
};
