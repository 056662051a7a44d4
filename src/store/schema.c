/* Deploying the tables and checking their format. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "store/database.h"
#include "store/deployment.h"
#include "store/transaction.h"

const char *const rmi_tables[] = {
    "rm_meta",   "rm_queue", "rm_head",      "rm_message", "rm_kept",   "rm_notice",     "rm_owner",
    "rm_client", "rm_claim", "rm_receipt",   "rm_depth",   "rm_group",  "rm_block",      "rm_dedup",
    "rm_record", "rm_tally", "rm_departure", "rm_outflow", "rm_upkeep", "rm_queue_gate", NULL};

const char *rmi_table_for(const char *table, bool may_write)
{
    return !may_write && strcmp(table, "rm_record") == 0 ? "rm_open_record" : table;
}

static void add_sql(const rmi_database *database, const char *sql, rmi_buffer *script)
{
    if (database->driver->deployment->is_template)
        rmi_expand(&database->context, sql, script);
    else
        rmi_buffer_add_text(script, sql);
}

static void add_script(const rmi_database *database, bool migrates, rmi_buffer *script)
{
    const rmi_deployment *deployment = database->driver->deployment;
    if (deployment->preamble != NULL)
        deployment->preamble(database->config, script);
    if (migrates) {
        add_sql(database, deployment->migration_sql, script);
        rmi_buffer_add_text(script, "\n");
    }
    add_sql(database, deployment->schema_sql, script);
}

/* Drops the comments before a statement and the delimiter after it. */
static char *trim_statement(char *statement)
{
    for (char *end; strncmp(statement, "--", 2) == 0;)
        statement = (end = strchr(statement, '\n')) == NULL ? strchr(statement, '\0') : end + 1;
    size_t size = strlen(statement);
    while (size > 0 && strchr("; \n", statement[size - 1]) != NULL)
        size--;
    if (size > 2 && strncmp(statement + size - 2, "//", 2) == 0)
        size -= 2;
    statement[strncmp(statement, "DELIMITER", 9) == 0 ? 0 : size] = '\0';
    return statement;
}

/* Runs the statements that @p separator divides, and frees the script. */
static rm_status run_statements(rmi_link *link, rmi_buffer *script, const char *separator)
{
    rm_status status = rmi_buffer_check(script);
    for (char *next = script->data; status == RM_OK && next != NULL;) {
        char *statement = next;
        next = strstr(statement, separator);
        if (next != NULL) {
            *next = '\0';
            next += strlen(separator);
        }
        statement = trim_statement(statement);
        if (*statement != '\0' && strstr(statement, "XA_RECOVER_ADMIN") == NULL)
            status = rmi_command(link, statement);
    }
    rmi_buffer_free(script);
    return status;
}

static rm_status run_script(const rmi_database *database, rmi_link *link, int64_t format)
{
    rmi_buffer script = {0};
    add_script(database, format != 0, &script);
    return run_statements(link, &script, "\n\n");
}

/* Commits a deployment's transaction, or after a failure rolls it back. */
static rm_status end_deployment(rmi_database *database, rmi_link *link, rm_status status)
{
    const rmi_driver *driver = database->driver;
    if (status == RM_OK && driver->deployment->end_sql != NULL)
        status = rmi_command(link, driver->deployment->end_sql);
    return status == RM_OK ? driver->end(link, true) : rmi_abandon(database, link, status);
}

/* Adds the remedy to the database's own words. */
static rm_status refused(const char *remedy)
{
    rmi_error cause;
    rmi_error_save(&cause, RM_DENIED);
    return rmi_fail(RM_DENIED, "%s: %s", cause.text, remedy);
}

/* The format is 0 if the tables are not there. */
static rm_status read_meta(rmi_database *database, rmi_link *link, int64_t *out_format)
{
    int64_t oldest_reader = 0;
    rmi_query_once(link, "SELECT format, oldest_reader, store_id FROM rm_meta");
    *out_format = 0;
    if (rmi_next(link)) {
        *out_format = rmi_read_int(link);
        oldest_reader = rmi_read_int(link);
        database->store_id = rmi_read_int(link);
    }
    rm_status status = rmi_finish(link);
    if (status == RM_OK && oldest_reader > RMI_FORMAT)
        return rmi_fail(RM_BAD_SETUP,
                        "%s: the tables need a library that knows format %lld, and this one knows "
                        "format %d: upgrade librmsg",
                        database->config->display, (long long)oldest_reader, RMI_FORMAT);
    if (status == RM_DENIED)
        return refused("the tables' owner grants their use with 'rmctl init --application-role ACCOUNT'");
    return status == RM_BAD_SETUP ? RM_OK : status;
}

static rm_status deploy_once(rmi_database *database, rmi_link *link, int64_t format)
{
    const rmi_driver *driver = database->driver;
    int64_t locked = 1;
    /* A pooler would keep the session, and so the lock, for ever. */
    if (driver->deployment->lock_sql != NULL && !database->config->pooler) {
        RMI_TRY(rmi_query_int(link, driver->deployment->lock_sql, RMI_NO_ARGS, 0, &locked));
        if (locked != 1)
            return rmi_fail(RM_TIMEOUT, "%s: another process is still deploying them",
                            database->config->display);
        RMI_TRY(read_meta(database, link, &format));
        if (format >= RMI_FORMAT)
            return RM_OK;
    }
    RMI_TRY(driver->begin(database, link, 0));
    /* Without a lock of its own, the transaction is what keeps others out. */
    rm_status status = driver->one_writer ? read_meta(database, link, &format) : RM_OK;
    if (status == RM_OK && format < RMI_FORMAT)
        status = run_script(database, link, format);
    return end_deployment(database, link, status);
}

rm_status rmi_schema_check(rmi_database *database, rmi_link *link, bool deploy)
{
    int64_t format;
    RMI_TRY(read_meta(database, link, &format));
    if (format < RMI_FORMAT && deploy) {
        rmi_error failure;
        rm_status deployed = deploy_once(database, link, format);
        rmi_error_save(&failure, deployed);
        /* Where no lock keeps deployers apart, the loser fails and finds the winner's tables. */
        rm_status status = read_meta(database, link, &format);
        if (deployed != RM_OK && format < RMI_FORMAT) {
            rmi_error_restore(&failure);
            return deployed == RM_DENIED
                       ? refused("use an account that may create tables, or give a DBA the "
                                 "output of 'rmctl init --print --application-role ACCOUNT'")
                       : rmi_wrap(deployed, "create the tables");
        }
        RMI_TRY(status);
    }
    if (format >= RMI_FORMAT)
        return RM_OK;
    if (format != 0)
        return rmi_fail(RM_BAD_SETUP,
                        "%s: the tables have format %lld, and this library needs format %d: run 'rmctl init'",
                        database->config->display, (long long)format, RMI_FORMAT);
    return rmi_fail(RM_BAD_SETUP,
                    "%s: the queue tables are missing: run 'rmctl init', or give a DBA the output of "
                    "'rmctl init --print --application-role ACCOUNT'",
                    database->config->display);
}

static rm_status check_role(const char *role)
{
    if (role == NULL)
        return RM_OK;
    size_t size = strspn(role, RMI_LETTERS_AND_DIGITS "_-@.:%");
    if (size == 0 || size > RMI_MAX_ROLE_BYTES || role[size] != '\0')
        return rmi_fail(RM_INVALID, "a role's name is up to %d letters, digits and any of _-@.:%%, not '%s'",
                        RMI_MAX_ROLE_BYTES, role);
    return RM_OK;
}

static void add_grants(const rmi_database *database, rmi_roles roles, rmi_buffer *script)
{
    const char *names[] = {roles.application, roles.monitor};
    for (size_t i = 0; i < 2 && database->driver->deployment->grants != NULL; i++) {
        if (names[i] == NULL)
            continue;
        rmi_buffer_printf(script, "\n-- For %s, which must exist.\n", names[i]);
        database->driver->deployment->grants(database->config, names[i], i == 0, script);
    }
}

static rm_status grant(rmi_database *database, rmi_link *link, rmi_roles roles)
{
    const rmi_driver *driver = database->driver;
    if (driver->deployment->grants == NULL)
        return rmi_fail(RM_UNSUPPORTED, "%s: %s has no roles: the file's permissions decide",
                        database->config->display, driver->title);
    RMI_TRY(driver->begin(database, link, 0));
    rmi_buffer script = {0};
    if (driver->deployment->preamble != NULL)
        driver->deployment->preamble(database->config, &script);
    add_grants(database, roles, &script);
    return end_deployment(database, link, run_statements(link, &script, "\n"));
}

rm_status rmi_schema_deploy(const rmi_config *config, rmi_roles roles)
{
    RMI_TRY(check_role(roles.application));
    RMI_TRY(check_role(roles.monitor));
    rmi_database database = {0};
    rmi_link *link = NULL;
    rm_status status = rmi_database_init(&database, config);
    database.may_create = true;
    if (status == RM_OK)
        status = rmi_database_connect(&database, RMI_LINK_LIBRARY, &link);
    if (status == RM_OK)
        status = rmi_schema_check(&database, link, true);
    if (status == RM_OK && (roles.application != NULL || roles.monitor != NULL))
        status = grant(&database, link, roles);
    rmi_database_disconnect(&database, link);
    rmi_database_release(&database);
    return status;
}

rm_status rmi_schema_get_sql(const rmi_config *config, rmi_roles roles, char **out)
{
    RMI_TRY(check_role(roles.application));
    RMI_TRY(check_role(roles.monitor));
    rmi_database database = {0};
    rmi_buffer script = {0};
    rm_status status = rmi_database_init(&database, config);
    if (status == RM_OK) {
        add_script(&database, false, &script);
        add_grants(&database, roles, &script);
        status = rmi_buffer_check(&script);
    }
    rmi_database_release(&database);
    if (status == RM_OK)
        *out = script.data;
    else
        rmi_buffer_free(&script);
    return status;
}
