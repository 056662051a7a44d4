#include "server/common.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/runner.h"

bool is_on_real_server(void)
{
    return fx_database()->server && !fx_on_stand_in();
}

bool has_own_sessions(void)
{
    return is_on_real_server() && !(fx_on("postgresql") && fx_behind_pooler());
}

void restart_afterwards(void)
{
    fx_write_file(fx_format(TEST_CRASH_MARK "-%s", fx_database()->name), "");
}

void restart_with(const char *options)
{
    RM_EXPECT(setenv("RM_SERVERS_OPTIONS", options, 1) == 0);
    restart_afterwards();
    fx_server_restart();
    unsetenv("LOCPATH"); /* of in_japanese(), with which glibc leaks */
    restart_afterwards();
}

void reload_with(const char *name, const char *value)
{
    restart_afterwards();
    FILE *options = fopen(fx_format("%s/postgresql/options", test_variable(TEST_SERVERS)), "ae");
    RM_EXPECT(options != NULL && fprintf(options, "%s = '%s'\n", name, value) > 0 && fclose(options) == 0);
    fx_sql(NULL, "SELECT pg_reload_conf()");
    RM_WAIT_UNTIL(fx_sql_int(NULL, "SELECT (current_setting('%s') = '%s')::int", name, value) == 1);
}

/* Translations go by the locale's name alone, so any will do for its content. */
const char *in_japanese(void)
{
    const char *folder = test_variable(TEST_SERVERS), *locale = fx_format("%s/ja_JP.UTF-8", folder);
    if (access(locale, F_OK) != 0)
        expect_success(fx_run(NULL, FX_ARGV("localedef", "-i", "C", "-f", "UTF-8", locale)));
    RM_EXPECT(setenv("LOCPATH", fx_format("%s:/usr/lib/locale", folder), 1) == 0);
    return "lc_messages = 'ja_JP.UTF-8'";
}

const char *new_account(void)
{
    const fx_store *store = fx_default_store();
    const char *user = fx_unique("user");
    if (fx_on("postgresql")) {
        fx_sql(NULL, "CREATE ROLE %s LOGIN IN ROLE rm_application PASSWORD '%s'", user, store->password);
    } else {
        fx_sql(NULL, "CREATE USER %s IDENTIFIED BY '%s'", user, store->password);
        fx_sql(NULL, "GRANT SELECT, INSERT, UPDATE, DELETE, EXECUTE ON %s.* TO %s", store->name, user);
    }
    return user;
}

const char *url_as(const char *login)
{
    return fx_format("%s://%s%s", fx_database()->name, login, strchr(fx_url(), '@'));
}

rm_status try_open(const char *url)
{
    rm_connection *connection = NULL;
    rm_status status = rm_connection_open(url, &connection);
    rm_connection_free(connection);
    return status;
}

const char *sessions_of(const char *user)
{
    if (fx_on("postgresql"))
        return fx_format("SELECT pid AS id FROM pg_stat_activity WHERE usename = '%s'", user);
    /* MySQL's older table fails on a statement that holds bytes. */
    return fx_format("SELECT id FROM %s_schema.processlist WHERE user = '%s'",
                     fx_on_mysql_itself() ? "performance" : "information", user);
}

int64_t count_sessions(const char *ids)
{
    return fx_sql_int(NULL, "SELECT count(*) FROM (%s) ids", ids);
}

static void kill_each(const char *ids, const char *what)
{
    int64_t id = INT64_MAX;
    while ((id = fx_sql_int(NULL, "SELECT max(id) FROM (%s) ids WHERE id < %" PRId64, ids, id)) != 0)
        fx_try_sql(NULL, "KILL %s %" PRId64, what, id);
}

void cancel_statements(const char *ids)
{
    if (fx_on("postgresql"))
        fx_sql(NULL, "SELECT pg_cancel_backend(id) FROM (%s) ids", ids);
    else
        kill_each(ids, "QUERY");
}

void end_sessions(const char *ids)
{
    if (fx_on("postgresql"))
        fx_sql(NULL, "SELECT pg_terminate_backend(id) FROM (%s) ids", ids);
    else
        kill_each(ids, "CONNECTION");
}
