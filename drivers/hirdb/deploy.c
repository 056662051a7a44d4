#include "hirdb/deploy.h"

static void grants(const rmi_config *config, const rmi_script *script, const char *role, bool may_write,
                   rmi_buffer *out)
{
    (void)config;
    rmi_script_grant_tables(script, "", role, may_write, out);
}

extern const char rmi_schema_hirdb[], rmi_hirdb_2[];

const rmi_deployment rmi_hirdb_deployment = {
    .schema_sql = rmi_schema_hirdb,
    .migration_sql = rmi_hirdb_2,
    .grants = grants,
    .probes_grants = true,
};
