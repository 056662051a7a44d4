/* The schema in databases as DBAs set them up. */
#include <rm/schema.h>
#include <sqlext.h>
#include <stdlib.h>
#include <string.h>

#include "restore/tools.h"

#define RMCTL(url, ...) expect_success(fx_rmctl(NULL, "--url", (url), __VA_ARGS__))
/* With characters that LATIN1 and EUC_JP lack, and those that the stored form makes use of. */
#define ODD                 \
    "é€東😀\\134\x7f" \
    "303"
#define ODD_IN_JSON           \
    "é€東😀\\\\134\x7f" \
    "303"

static void pass_odd_texts(const fx_store *store)
{
    const char *queue = "é€東😀\\134";
    rm_connection *connection = fx_connect(store->url);
    rm_queue_options shared = RM_QUEUE_OPTIONS_INIT;
    shared.shared = true;
    RM_EXPECT_OK(rm_queue_create(connection, queue, &shared));
    RM_EXPECT_CONTAINS(RMCTL(store->url, "queue", "list", "--json"), "é€東😀\\\\134");
    rm_session *session = session_on(connection, RM_TRANSACTED);
    rm_sender *sender = fx_sender(session, queue);
    const char *json = "{\"text\":\"東\",\"properties\":{\"p\":\"" ODD_IN_JSON "\"}}", *found = NULL;
    /* Alone, in a batch, with a time to live and with keys, since each is written in its own way. */
    static const struct {
        int count;
        int64_t ttl_ms;
        bool keyed;
    } commits[] = {{1, 0, false}, {3, 0, false}, {3, 3600000, false}, {1, 0, true}, {8, 0, true}};
    int stored = -1; /* one key comes twice */
    for (size_t i = 0; i < sizeof commits / sizeof *commits; i++) {
        for (int j = 0; j < commits[i].count; j++, stored++) {
            rm_send_options options = RM_SEND_OPTIONS_INIT;
            options.dedup_key = commits[i].keyed ? fx_format(ODD "%d", j) : NULL;
            RM_EXPECT_OK(rm_sender_set_ttl(sender, commits[i].ttl_ms));
            RM_EXPECT_OK(rm_sender_send_with(sender, from_json(json), &options));
        }
        RM_EXPECT_OK(rm_session_commit(session));
    }
    RM_EXPECT_TEXT(run_script(store, "SELECT count(*) FROM rm_waiting WHERE coalesce(text, 'none') <> '' AND "
                                     "headers <> '' AND queue <> ''"),
                   fx_format("%d\n", stored));
    for (rm_receiver *receiver = fx_receiver(session, queue); stored > 0; stored--) {
        RM_EXPECT_OK(rm_message_get_string_property(fx_receive(receiver), "p", &found));
        RM_EXPECT_TEXT(found, ODD);
    }
    RM_EXPECT_OK(rm_session_reject(session, "é€東😀"));
    RM_EXPECT_CONTAINS(RMCTL(store->monitor_url, "dead", "list", "--json"), "é€東😀");
    expect_sound(store->url);
}

static void use_encoding(const char *postgresql, const char *mysql, const char *sqlite, const char *letter)
{
    const fx_store *store = bare_database(fx_format("ENCODING %s LOCALE 'C'", postgresql));
    if (fx_on("mysql"))
        run_script(store, fx_format("ALTER DATABASE CHARACTER SET %s", mysql));
    else if (fx_on("sqlite"))
        run_script(store, fx_format("PRAGMA encoding = '%s'; CREATE TABLE orders (id)", sqlite));
    run_init(store);
    pass_odd_texts(store);

    RMCTL(store->url, "queue", "create", letter, "--shared");
    const char *send = fx_on("postgresql") ? "SELECT rm_send"
                       : fx_on("mysql")    ? "CALL rm_send"
                                           : "INSERT INTO rm_send VALUES ";
    if (fx_on("sqlite") && strcmp(sqlite, "UTF-8") != 0) {
        RM_EXPECT_CONTAINS(try_script(store, fx_format("%s('%s', 'text')", send, letter)).err, "only bytes");
        run_script(store, fx_format("%s('%s', x'61')", send, letter));
        RM_EXPECT_CONTAINS(RMCTL(store->url, "receive", letter, "--json"), "\"YQ==\"");
        return;
    }
    run_script(store, fx_format("%s('%s', '%s')", send, letter, letter));
    RM_EXPECT_TEXT(run_script(store, fx_format("SELECT text FROM rm_waiting WHERE queue = '%s'", letter)),
                   fx_format("%s\n", letter));
    expect_texts(fx_connect(store->url), letter, letter);
}

RM_TEST(a_database_in_a_western_encoding_holds_any_text)
{
    use_encoding("LATIN1", "latin1", "UTF-16le", "é");
}

RM_TEST(a_database_in_a_japanese_encoding_holds_any_text)
{
    use_encoding("EUC_JP", "sjis", "UTF-16be", "東");
}

RM_TEST(a_database_in_no_encoding_holds_any_text)
{
    use_encoding("SQL_ASCII", "binary", "UTF-8", "é");
}

RM_TEST(properties_up_to_the_limit_come_back_whole)
{
    const char *queue = fx_queue(), *value = memset(fx_alloc(50001), 'v', 50000), *found = NULL;
    rm_session *session = fx_session(RM_AUTO_ACKNOWLEDGE);
    rm_message *message = new_text("body");
    for (int i = 0; i < 18; i++)
        RM_EXPECT_OK(rm_message_set_string_property(message, fx_format("p%d", i), value));
    RM_EXPECT_OK(rm_sender_send(fx_sender(session, queue), message));
    RM_EXPECT_OK(rm_message_get_string_property(fx_receive(fx_receiver(session, queue)), "p17", &found));
    RM_EXPECT_TEXT(found, value);
}

RM_TEST(every_table_can_be_published)
{
    RM_ONLY_IF(fx_on("postgresql"));
    const fx_store *store = bare_database("");
    run_init(store);
    /* The warning is that this server's log is not logical. */
    expect_success(try_script(store, "CREATE PUBLICATION everything FOR ALL TABLES"));
    run_script(store, run_script(store, "SELECT 'DELETE FROM ' || tablename || ' WHERE false;' FROM "
                                        "pg_tables WHERE schemaname = 'public'"));
}

RM_TEST(the_roles_work_where_public_has_no_rights)
{
    RM_ONLY_IF(fx_on("postgresql"));
    const fx_store *store = bare_database("");
    run_script(store, "REVOKE ALL ON SCHEMA public FROM PUBLIC; ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON "
                      "FUNCTIONS FROM PUBLIC; "
                      "ALTER DEFAULT PRIVILEGES REVOKE USAGE ON TYPES FROM PUBLIC");
    run_init(store);
    pass_odd_texts(store);
    RM_EXPECT_LACKS(fx_rmctl(NULL, "--url", store->monitor_url, "doctor").out, "not checked");
}

RM_TEST(mysql_needs_no_function_which_a_binary_log_would_forbid)
{
    RM_ONLY_IF(fx_on("mysql"));
    const fx_store *store = bare_database("");
    const char *owner = fx_format("%.30s", store->name);
    run_script(store, fx_format("CREATE USER %s IDENTIFIED BY '%s'; GRANT CREATE, DROP, CREATE VIEW, CREATE "
                                "ROUTINE, ALTER ROUTINE, "
                                "EXECUTE, SELECT, INSERT, UPDATE, DELETE ON %s.* TO %s WITH GRANT OPTION",
                                owner, store->password, store->name, owner));
    const char *url = fx_format("mysql://%s%s", owner, strchr(strstr(store->admin_url, "rm_admin"), ':'));
    RMCTL(url, "init", "--application-role", "rm_application");
    expect_sound(url);
    expect_sound(store->url);
    RM_EXPECT_TEXT(run_script(store, "SELECT count(*) FROM information_schema.routines WHERE routine_schema "
                                     "= DATABASE() AND routine_type = 'FUNCTION'"),
                   "0\n");
}

RM_TEST(a_send_by_sql_that_fails_late_leaves_nothing)
{
    RM_ONLY_IF(fx_on("mysql"));
    const fx_store *store = bare_database("");
    run_init(store);
    RMCTL(store->url, "queue", "create", "q", "--shared", "--max-depth", "2");
    run_script(store, "ALTER TABLE rm_message ADD CONSTRAINT short CHECK (LENGTH(body) < 4)");
    SQLHDBC handle = fx_odbc_connect(store->odbc);
    RM_EXPECT(!fx_try_sql(handle, "CALL rm_send('q', 'too long')"));
    fx_sql(handle, "START TRANSACTION");
    fx_sql(handle, "CALL rm_send('q', 'a')");
    RM_EXPECT(!fx_try_sql(handle, "CALL rm_send('q', 'too long')"));
    fx_sql(handle, "COMMIT");
    fx_sql(handle, "CALL rm_send('q', 'b')");
    expect_texts(fx_connect(store->url), "q", "a b");
}

RM_TEST(the_script_leaves_a_migration_tools_connection_as_it_was)
{
    RM_ONLY_IF(fx_database()->server);
    fx_store store = *bare_database("");
    const char *schema = fx_unique("mq");
    const char *state =
        fx_on("mysql")
            ? "SELECT CONCAT_WS(' ', DATABASE(), @@sql_mode, @@sql_safe_updates, @@autocommit) FROM DUAL;\n"
            : "SELECT string_agg(name || '=' || setting, ' ' ORDER BY name) FROM pg_settings WHERE name NOT "
              "LIKE 'plpgsql.%';\n";
    const char *odd =
        fx_on("mysql")
            ? fx_format("SET sql_safe_updates = 1, autocommit = 0, sql_mode = '%s';\n",
                        fx_on_mysql_itself() ? "ANSI,NO_BACKSLASH_ESCAPES"
                                             : "ORACLE,EMPTY_STRING_IS_NULL,NO_BACKSLASH_ESCAPES")
            : "SET standard_conforming_strings = off; BEGIN; SET LOCAL search_path = tool, public;\n";
    store.admin_url = fx_url_with(store.admin_url, fx_format("schema=%s", schema));
    store.url = fx_url_with(store.url, fx_format("schema=%s", schema));
    store.monitor_url = fx_url_with(store.monitor_url, fx_format("schema=%s", schema));
    const char *script = printed_script(&store);
    RM_EXPECT_TEXT(run_script(&store, fx_format("%s%s%s%sCOMMIT;\n%s", odd, script, script, state, state)),
                   run_script(&store, fx_format("%s%sCOMMIT;\n%s", odd, state, state)));
    if (fx_on("mysql"))
        run_script(&store, fx_format("GRANT SELECT ON %s.* TO rm_application", store.name));
    expect_sound(store.url);
    RMCTL(store.url, "queue", "create", "q");
    RMCTL(store.url, "send", "q", "x");
    expect_texts(fx_connect(store.url), "q", "x");
}

static const char *new_store_called(const fx_store *database, const char *schema)
{
    const char *url = fx_url_with(database->admin_url, fx_format("schema=%s", schema));
    RMCTL(url, "init");
    RMCTL(url, "queue", "create", "q", "--shared");
    RMCTL(url, "send", "q", schema);
    return url;
}

RM_TEST(stores_never_mix_whatever_they_are_called)
{
    const fx_store *database = bare_database("");
    const char *stem = fx_unique("s");
    const char *names[] = {stem, fx_format("%s_rm", stem), fx_format("rm_%s", stem), fx_format("%s_", stem),
                           fx_format("S%s", stem + 1)};
    enum { COUNT = sizeof names / sizeof *names };
    const char *urls[COUNT];
    size_t count = fx_on("sqlite") ? COUNT - 1 : COUNT;
    for (size_t i = 0; i < count; i++)
        urls[i] = new_store_called(database, names[i]);
    if (fx_on("sqlite")) {
        const char *url = fx_url_with(database->url, fx_format("schema=%s", names[COUNT - 1]));
        RM_EXPECT_ERROR(rm_schema_deploy(url, NULL), RM_BAD_SETUP, "only in case");
        RM_EXPECT_ERROR(rm_schema_remove(url, NULL, true), RM_BAD_SETUP, "only in case");
    }
    for (size_t i = 0; i < count; i++) {
        expect_sound(urls[i]);
        rm_connection *connection = fx_connect(urls[i]);
        expect_texts(connection, "q", names[i]);
        RM_EXPECT_OK(rm_connection_close(connection));
        RM_EXPECT_OK(rm_schema_remove(urls[i], NULL, false));
    }
}

RM_TEST(a_renamed_schema_never_reaches_the_store_that_takes_its_name)
{
    RM_ONLY_IF(fx_on("postgresql"));
    const fx_store *database = bare_database("");
    const char *mq = new_store_called(database, "mq"), *old = fx_url_with(database->admin_url, "schema=old");
    run_script(database, "ALTER SCHEMA mq RENAME TO old");
    expect_problem(old, "renamed");
    RM_EXPECT_CONTAINS(try_script(database, "SELECT old.rm_send('q', 'x')").err, "renamed");
    RMCTL(mq, "init");
    RMCTL(mq, "queue", "create", "q", "--shared");
    run_script(database, "SELECT mq.rm_send('q', 'new'), old.rm_send('q', 'old')");
    expect_texts(fx_connect(old), "q", "mq old");
    expect_texts(fx_connect(mq), "q", "new");

    run_script(database, "ALTER SCHEMA old RENAME TO \"Older\"");
    const char *older = fx_url_with(database->admin_url, "schema=Older");
    RMCTL(older, "init");
    expect_sound(older);
}

RM_TEST(init_does_not_hide_a_store_that_lies_further_along_the_search_path)
{
    RM_ONLY_IF(fx_on("postgresql"));
    const fx_store *store = bare_database("");
    run_init(store);
    run_script(store, "CREATE SCHEMA rm_admin; DROP TABLE public.rm_claim");
    run_init(store);
    RM_EXPECT_TEXT(
        run_script(store, "SELECT count(*) FROM pg_class WHERE relnamespace = 'rm_admin'::regnamespace"),
        "0\n");
    expect_sound(store->url);
}

RM_TEST(a_handle_on_a_copy_of_the_store_is_refused)
{
    RM_ONLY_IF(fx_database()->server);
    const fx_store *stores[] = {bare_database(""), bare_database("")};
    for (size_t i = 0; i < 2; i++) {
        run_init(stores[i]);
        run_script(stores[i], "UPDATE rm_meta SET store_id = 7");
    }
    SQLHDBC handles[] = {fx_odbc_connect(stores[0]->odbc), fx_odbc_connect(stores[1]->odbc)};
    rm_connection *connection = fx_connect(stores[0]->url);
    for (size_t i = 0; i < 2; i++) {
        rm_session *session = NULL;
        SQLSetConnectAttr(handles[i], SQL_ATTR_AUTOCOMMIT, SQL_AUTOCOMMIT_OFF, 0);
        RM_EXPECT_STATUS(rm_session_open_odbc(connection, handles[i], &session), i == 0 ? RM_OK : RM_INVALID);
    }
}
