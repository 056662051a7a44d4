#include "sqlite/deploy.h"

extern const char rmi_schema_sqlite[], rmi_sqlite_2[];

const rmi_deployment rmi_sqlite_deployment = {
    .schema_sql = rmi_schema_sqlite,
    .migration_sql = rmi_sqlite_2,
    .is_template = true,
};
