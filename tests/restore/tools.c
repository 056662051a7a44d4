#include "restore/tools.h"

#include <rm/schema.h>
#include <stdlib.h>
#include <string.h>

static const char *replace_all(const char *text, const char *old, const char *new)
{
    const char *at = strstr(text, old);
    if (at == NULL)
        return text;
    return fx_format("%.*s%s%s", (int)(at - text), text, new, replace_all(at + strlen(old), old, new));
}

static fx_result on_server(const char *database, const char *script)
{
    return fx_run(script, FX_ARGV(fx_source_path("scripts/servers"), "sql", getenv("RM_TEST_SERVERS"),
                                  fx_database()->name, database));
}

static const char *in_database(const char *url, const char *name)
{
    return fx_format("%.*s/%s", (int)(strstr(url, "/rm?") - url), url, name);
}

const fx_store *bare_database(const char *options)
{
    RM_ONLY_IF(fx_database()->durable && !fx_on_stand_in() && !(fx_on("postgresql") && fx_behind_pooler()));
    fx_store *store = fx_alloc(sizeof *store);
    *store = *fx_bare_store(NULL);
    if (!fx_on("postgresql"))
        return store;
    expect_success(
        on_server("rm", fx_format("CREATE DATABASE %s TEMPLATE template0 %s", store->name, options)));
    store->url = in_database(store->url, store->name);
    store->admin_url = in_database(store->admin_url, store->name);
    store->monitor_url = in_database(store->monitor_url, store->name);
    const char **strings[] = {&store->odbc, &store->admin_odbc, &store->monitor_odbc};
    for (size_t i = 0; i < 3; i++)
        *strings[i] = replace_all(*strings[i], "Database=rm;", fx_format("Database=%s;", store->name));
    store->prefix = "";
    return store;
}

fx_result try_script(const fx_store *store, const char *script)
{
    if (fx_on("sqlite"))
        return fx_run(script, FX_ARGV("sqlite3", "-bail", "-cmd", ".timeout 20000", store->name));
    if (fx_on("mysql"))
        return on_server(store->name, script);
    script = fx_format("SET client_encoding = 'UTF8'; SET client_min_messages = warning;\n%s", script);
    return store->prefix[0] == '\0'
               ? on_server(store->name, script)
               : on_server("rm", fx_format("SET search_path = %s;\n%s", store->name, script));
}

const char *run_script(const fx_store *store, const char *script)
{
    fx_result result = try_script(store, script);
    RM_EXPECT_TEXT(result.err, "");
    return expect_success(result);
}

const char *run_init(const fx_store *store)
{
    fx_result result = fx_database()->server
                           ? fx_rmctl(NULL, "--url", store->admin_url, "init", "--application-role",
                                      "rm_application", "--monitor-role", "rm_monitor")
                           : fx_rmctl(NULL, "--url", store->admin_url, "init");
    expect_success(result);
    return result.err;
}

const char *printed_script(const fx_store *store)
{
    char *sql = NULL;
    RM_EXPECT_OK(rm_schema_get_sql(store->admin_url, "rm_application", "rm_monitor", &sql));
    return fx_defer(free, sql);
}

void expect_sound(const char *url)
{
    const char *findings = fx_rmctl(NULL, "--url", url, "doctor").out;
    RM_EXPECT_CONTAINS(findings, "no object or grant is missing");
    RM_EXPECT_CONTAINS(findings, "the tables agree with the messages");
}

void expect_problem(const char *url, const char *part)
{
    fx_result result = fx_rmctl(NULL, "--url", url, "doctor");
    RM_EXPECT_CONTAINS(result.out, part);
    RM_EXPECT_INT(result.status, 1);
}

void expect_texts(rm_connection *connection, const char *queue, const char *texts)
{
    rm_session *session = session_on(connection, RM_TRANSACTED);
    rm_receiver *receiver = fx_receiver(session, queue);
    for (char *rest = fx_format("%s", texts), *text; (text = strsep(&rest, " ")) != NULL;) {
        RM_EXPECT_TEXT(fx_receive_text(receiver), text);
        RM_EXPECT_OK(rm_session_commit(session));
    }
    expect_nothing(receiver);
    RM_EXPECT_OK(rm_session_close(session));
}

const char *describe_objects(const fx_store *store)
{
    const char *query =
        fx_read_file(fx_source_path(fx_format("tests/restore/%s.sql", fx_database()->name)), NULL);
    return replace_all(run_script(store, query), store->name, "STORE");
}

static void set_up_clients(const fx_store *store)
{
    const char *other_postgresql = getenv("RM_TEST_POSTGRESQL");
    if (other_postgresql != NULL)
        setenv("PATH", fx_format("%s/bin:%s", other_postgresql, getenv("PATH")), 1);
    setenv("OWNER", store->admin_url, 1);
    if (!fx_database()->server)
        return;
    setenv("PGHOST", "127.0.0.1", 1);
    setenv("PGPORT", fx_format("%d", store->server_port), 1);
    setenv("PGUSER", "rm_admin", 1);
    setenv("PGPASSWORD", store->password, 1);
    setenv("HOME", fx_path("."), 1);
    fx_write_file(".my.cnf", fx_format("[client]\nsocket=%s\nuser=rm_admin\npassword=%s\n", store->socket,
                                       store->password));
}

void play_manual(const fx_store *store, const char *heading, int number)
{
    const char *at =
        strstr(fx_read_file(fx_source_path("docs/backup.md"), NULL), fx_format("\n## %s", heading));
    for (; number > 0 && at != NULL; number--)
        at = strstr(at + 1, "```console\n");
    RM_EXPECT(at != NULL);
    const char *block = fx_format("%.*s\n```\n", (int)(strstr(at, "\n```") - at), at);
    block = replace_all(block, "shop_app", "rm_application");
    block = fx_on("sqlite") ? replace_all(replace_all(block, " --application-role rm_application", ""),
                                          "shop.db", store->name)
                            : replace_all(block, "shop", store->name);
    set_up_clients(store);
    fx_result result = fx_run(NULL, FX_ARGV(fx_source_path("tests/manual/play"),
                                            fx_write_file("block.md", block), fx_build_path(".")));
    RM_EXPECT_TEXT(result.err, "");
    RM_EXPECT_LACKS(expect_success(result), "ran 0");
}
