/* init, the queue verbs, top and doctor. */
#include <string.h>
#include <unistd.h>

#include "rmctl/tools.h"

RMCTL_TEST(init_deploys_the_schema_and_may_be_repeated)
{
    const fx_store *store = fx_bare_store(NULL);

    REFUSED(1, "rmctl init", "--url", store->admin_url, "queue", "list");
    RUN("--url", store->admin_url, "init");
    RUN("--url", store->admin_url, "init");
    RM_EXPECT_CONTAINS(RUN("--url", store->admin_url, "queue", "list"), RM_DEAD_QUEUE);
    if (!fx_database()->server)
        return;
    const char *sql = RUN("init", "--print", "--application-role", "shop_app", "--monitor-role", "shop_eyes");
    RM_EXPECT_CONTAINS(sql, "shop_app");
    RM_EXPECT_CONTAINS(sql, "shop_eyes");
    RM_EXPECT_LACKS(sql, store->password);
}

RMCTL_TEST(init_grants_each_role_its_part_of_tables_that_exist)
{
    const fx_store *store = fx_bare_store(NULL);

    if (fx_on("postgresql"))
        REFUSED(1, "may create tables", "--url", store->url, "init");
    RUN("--url", store->admin_url, "init");
    if (!fx_database()->server) {
        REFUSED(1, "no roles", "--url", store->url, "init", "--application-role", "shop");
        return;
    }
    RUN("--url", store->admin_url, "init", "--monitor-role", "rm_monitor");
    RUN("--url", store->monitor_url, "queue", "list");
    REFUSED(1, "denied", "--url", store->monitor_url, "queue", "create", "orders");
    if (!fx_on_stand_in()) /* whose GRANT, being PostgreSQL's, only warns */
        REFUSED(1, fx_on("mysql") ? "denied" : "only the owner", "--url", store->monitor_url, "init",
                "--application-role", "rm_application");
    REFUSED(1, fx_on("mysql") ? "denied" : "init --application-role", "--url", store->url, "queue", "list");
    REFUSED(1, fx_on("mysql") ? "user" : "does not exist", "--url", store->admin_url, "init",
            "--application-role", "nobody_at_all");
    REFUSED(1, "role's name", "--url", store->admin_url, "init", "--application-role", "a'b");

    RUN("--url", store->admin_url, "init", "--application-role",
        fx_on("mysql") ? "rm_application@%" : "rm_application");
    RUN("--url", store->url, "queue", "create", "orders");
    RUN("--url", store->url, "send", "orders", "apples");
    RM_EXPECT_TEXT(RUN("--url", store->url, "receive", "orders"), "apples\n");
}

RMCTL_TEST(a_queue_is_created_altered_shown_and_deleted)
{
    const char *queue = fx_unique("注文");

    RUN("queue", "create", queue, "--serial", "--max-deliveries", "3", "--keep", "2h", "--max-message-size",
        "1K");
    RUN("queue", "create", queue);
    REFUSED(1, queue, "queue", "create", queue, "--max-depth", "5");
    RUN("queue", "alter", queue, "--max-depth", "5", "--read-ahead");
    RUN("queue", "alter", queue, "--no-read-ahead");
    REFUSED(2, "name an attribute", "queue", "alter", queue);

    json_t *shown = parse_lines(RUN("queue", "show", queue, "--json"));
    RM_EXPECT(json_is_true(field(shown, 0, "attributes.serial")));
    RM_EXPECT(json_is_false(field(shown, 0, "attributes.readAhead")));
    RM_EXPECT_INT(number_field(shown, 0, "attributes.maxDeliveries"), 3);
    RM_EXPECT_INT(number_field(shown, 0, "attributes.keepMs"), 7200000);
    RM_EXPECT_INT(number_field(shown, 0, "attributes.maxMessageBytes"), 1024);
    RM_EXPECT_INT(number_field(shown, 0, "attributes.maxDepth"), 5);
    RM_EXPECT_CONTAINS(RUN("queue", "show", queue), " 2h\n");

    RUN("send", queue, "x");
    REFUSED(1, fx_format("did you mean '%s'?", queue), "depth", fx_format("%sx", queue));
    RUN("queue", "delete", queue, "--yes");
    REFUSED(1, queue, "send", queue, "x");
    RUN("queue", "delete", fx_queue());
}

RMCTL_TEST(pausing_stops_one_direction_until_it_is_resumed)
{
    const char *queue = fx_queue();
    const char *alias = fx_unique("alias");

    RUN("queue", "create", alias, "--alias-of", queue);
    RUN("queue", "pause", alias);
    RUN("send", queue, "kept");
    REFUSED(1, queue, "receive", queue);
    RUN("queue", "pause", queue, "--send");
    REFUSED(1, queue, "send", queue, "refused");
    RM_EXPECT_CONTAINS(RUN("queue", "show", queue), "sending paused, receiving paused");
    RUN("queue", "resume", queue);
    RUN("send", alias, "again");
    RM_EXPECT_TEXT(RUN("receive", queue, "--all"), "kept\nagain\n");
}

RMCTL_TEST(a_queue_s_state_counts_each_kind_of_message)
{
    rm_queue_options options = RM_QUEUE_OPTIONS_INIT;
    options.grouped = true;
    const char *queue = fx_queue_with(&options);

    FEED("1\n2\n3\n4\n", "send", queue, "--lines", "--group", "a");
    fx_receive(fx_receiver(fx_session(RM_TRANSACTED), queue));
    RUN("send", queue, "later", "--delay", "1h");
    FEED("5\n6\n", "send", queue, "--lines");

    json_t *state = parse_lines(RUN("queue", "show", queue, "--json"));
    RM_EXPECT_INT(number_field(state, 0, "depth"), 7);
    RM_EXPECT_INT(number_field(state, 0, "claimed"), 1);
    RM_EXPECT_INT(number_field(state, 0, "blocked"), 3);
    RM_EXPECT_INT(number_field(state, 0, "delayed"), 1);
    RM_EXPECT_INT(number_field(state, 0, "ready"), 2);
    RM_EXPECT(number_field(state, 0, "oldestAgeMs") > 0);
    RM_EXPECT_INT(number_field(state, 0, "sentTotal"), 7);
    RM_EXPECT_TEXT(RUN("depth", queue), "7\n");
}

RMCTL_TEST(the_monitoring_role_sees_state_and_health)
{
    RM_ONLY_IF(fx_database()->server);
    fx_use_own_store();
    const char *url = fx_default_store()->monitor_url;
    const char *queue = fx_queue();

    fx_put(queue, "secret");
    fx_receive(fx_receiver(fx_session(RM_TRANSACTED), queue));
    RM_EXPECT_INT(
        number_field(parse_lines(RUN("--url", url, "queue", "show", queue, "--json")), 0, "claimed"), 1);
    RM_EXPECT_INT(number_field(parse_lines(RUN("--url", url, "connections", "--json")), 0, "claimed"), 1);
    RUN("--url", url, "doctor");
    REFUSED(1, "", "--url", url, "queue", "purge", queue, "--yes");
    RM_EXPECT_INT(fx_depth(queue), 1);
}

RMCTL_TEST(the_monitoring_role_cannot_read_another_sites_token)
{
    RM_ONLY_IF(fx_database()->server);
    fx_use_own_store();
    const fx_store *store = fx_default_store();
    rm_site site = RM_SITE_INIT;
    site.name = "osaka";
    site.endpoints = &(rm_endpoint){"http://127.0.0.1:1", 1};
    site.endpoint_count = 1;
    site.token = "the-sites-secret";
    RM_EXPECT_OK(rm_site_add(fx_connection(), &site));
    RM_EXPECT(strstr(RUN("export", "--secrets"), site.token) != NULL);

    SQLHDBC monitor = fx_odbc_connect(store->monitor_odbc);
    RM_EXPECT(!fx_try_sql(monitor, "SELECT content FROM %srm_record", store->prefix));
    RM_EXPECT_INT(fx_sql_int(monitor, "SELECT count(*) FROM %srm_open_record WHERE content LIKE '%%%s%%'",
                             store->prefix, site.token),
                  0);
    RM_ONLY_IF(!fx_on_stand_in());
    RM_EXPECT(strstr(RUN("--url", store->monitor_url, "site", "list"), "osaka") != NULL);
    RUN("--url", store->monitor_url, "site", "status");
    REFUSED(1, "withheld", "--url", store->monitor_url, "export", "--secrets");
    REFUSED(1, "denied", "--url", store->monitor_url, "site", "pause", "osaka");
}

RMCTL_TEST(top_shows_depth_and_rates)
{
    const char *queue = fx_queue();
    fx_process *top = fx_start_rmctl("top", queue, "--interval", "100ms", "--json");

    fx_await(top, "\"sentPerSecond\":null");
    FEED(numbered_lines(1, 50), "send", queue, "--lines");
    RUN("receive", queue, "--count", "20");
    fx_await(top, "\"consumedTotal\":20,");
    stop_consumer(top);

    json_t *views = parse_lines(fx_output(top));
    size_t first = 0;
    while (number_field(views, first, "consumedTotal") < 20)
        first++;
    RM_EXPECT(json_real_value(field(views, first, "consumedPerSecond")) > 0);
    RM_EXPECT_CONTAINS(RUN("top", queue, "--count", "1"), " 30 ");
}

static const char *finding(const char *report, const char *check, const char *key)
{
    json_t *findings = parse_lines(report);

    for (size_t i = 0; i < json_array_size(findings); i++) {
        if (strcmp(text_field(findings, i, "check"), check) == 0)
            return text_field(findings, i, key);
    }
    RM_ABORT("no finding for '%s' in %s", check, report);
}

RMCTL_TEST(doctor_finds_what_is_stuck_and_says_what_to_do)
{
    static const char *const checks[] = {"driver", "schema", "durability", "transactions",
                                         "queues", "claims", "links",      "dead-letters"};
    fx_use_own_store();
    const char *report = RUN("doctor", "--json");
    const char *queue = fx_queue();

    for (size_t i = 0; i < sizeof checks / sizeof checks[0]; i++)
        RM_EXPECT_TEXT(finding(report, checks[i], "severity"), "ok");

    fx_put(queue, "poison");
    kill_messages(queue);
    RUN("queue", "pause", queue);
    report = RUN("doctor", "--json");
    RM_EXPECT_CONTAINS(finding(report, "dead-letters", "text"), queue);
    RM_EXPECT_CONTAINS(finding(report, "dead-letters", "remedy"), "rmctl dead");
    RM_EXPECT_CONTAINS(finding(report, "queues", "remedy"), "rmctl queue resume");

    RUN("queue", "create", "outbound", "--forward-to", "osaka/inbox");
    RUN("send", "outbound", "waiting");
    report = REFUSED(1, "found 1 problem", "doctor", "--json");
    RM_EXPECT_TEXT(finding(report, "links", "severity"), "problem");
    RM_EXPECT_CONTAINS(finding(report, "links", "text"), "osaka");
}

RMCTL_TEST(doctor_names_an_old_transaction_claim_and_message)
{
    fx_use_own_store();
    const char *queue = fx_queue();

    FEED("held\nwaiting\n", "send", queue, "--lines");
    fx_receive(fx_receiver(fx_session(RM_TRANSACTED), queue));
    const char *report = RUN("doctor", "--old", "0", "--json");
    RM_EXPECT_CONTAINS(finding(report, "queues", "text"), queue);
    RM_EXPECT_CONTAINS(finding(report, "claims", "text"), fx_format("pid %d", getpid()));
    if (!fx_database()->server || fx_on_stand_in())
        return;
    const char *table = fx_table();
    fx_sql(fx_odbc(), "INSERT INTO %s (id) VALUES (1)", table);
    const char *url = fx_default_store()->admin_url;
    RM_WAIT_UNTIL(strstr(finding(RUN("--url", url, "doctor", "--old", "0", "--json"), "transactions", "text"),
                         "from being cleaned up") != NULL);
}

RM_TEST(the_state_of_a_very_deep_queue_is_estimated)
{
    RM_ONLY_IF(fx_on("sqlite"));
    const char *queue = fx_queue();
    const int depth = RM_MAX_STATE_COUNT + 20000;

    FEED(numbered_lines(1, depth), "send", queue, "--lines");
    json_t *state = parse_lines(RUN("queue", "show", queue, "--json"));
    RM_EXPECT(json_is_true(field(state, 0, "estimated")));
    RM_EXPECT_INT(number_field(state, 0, "ready"), depth);
}

RMCTL_TEST_ONCE(creating_a_queue_again_undoes_no_tuning_or_pause)
{
    RUN("queue", "create", "q", "--max-depth", "5");
    RUN("queue", "alter", "q", "--max-depth", "50");
    RUN("queue", "pause", "q");
    const char *tuned = RUN("export", "q");

    REFUSED(0, "queue 'q'", "queue", "create", "q", "--max-depth", "5");
    RM_EXPECT_TEXT(RUN("export", "q"), tuned);
}

RMCTL_TEST_ONCE(creating_a_queue_of_another_kind_is_refused)
{
    const char *queue = fx_queue();

    REFUSED(1, "ask for the same kind", "queue", "create", queue, "--serial");
}
