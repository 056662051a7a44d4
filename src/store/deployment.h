/* What differs between databases in creating, migrating and checking the store's objects. */
#ifndef RMI_DEPLOYMENT_H
#define RMI_DEPLOYMENT_H

#include "store/driver.h"

struct rmi_deployment {
    const char *schema_sql;
    /* The steps to format 2 that come before the schema. */
    const char *migration_sql;
    /* Optional: statements, with blank lines between, that come before the schema. */
    void (*preamble)(const rmi_config *config, rmi_buffer *out);
    /* Optional: one role's grants, a statement a line. One in a comment is for a DBA to run or leave. */
    void (*grants)(const rmi_config *config, const char *role, bool may_write, rmi_buffer *out);
    bool is_template;
    /* Optional: gives 1 once it keeps other deployers out until the link closes. */
    const char *lock_sql;
    /* Optional: undoes the preamble, which behind a pooler would reach other clients. */
    const char *end_sql;
};

#endif
