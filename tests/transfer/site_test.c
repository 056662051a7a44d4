/* Definitions. */
#include "transfer/sites.h"

RM_UNIT_TEST(destinations_are_parsed_or_refused_with_the_cause)
{
    static const char *const bad[][2] = {
        {"orders", "SITE/QUEUE"},
        {"http://host/orders", "SITE/QUEUE"},
        {"osaka/", "needs a name"},
        {"a b/q", "cannot name a site"},
        {"a/q/r", "put a comma"},
        {"a/q,a/r", "named twice"},
        {"best:a/q", "no policy is called 'best'"},
        {"weighted:a=100/q", "not from 0 to 99"},
        {"a=5/q", "weights need a policy"},
    };
    rm_forward forward;

    RM_EXPECT_OK(rm_forward_parse("preferred:osaka=0/a,b:c, kobe=99/注文", &forward));
    RM_EXPECT(forward.policy == RM_POLICY_PREFERRED && forward.destination_count == 2);
    RM_EXPECT_TEXT(forward.destinations[0].queue, "a,b:c");
    RM_EXPECT_TEXT(forward.destinations[1].site, "kobe");
    RM_EXPECT_INT(forward.destinations[1].weight, 99);
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        RM_EXPECT_ERROR(rm_forward_parse(bad[i][0], &forward), RM_INVALID, bad[i][1]);
}

RM_TEST(a_queue_may_name_a_hundred_sites)
{
    rm_queue_options options = RM_QUEUE_OPTIONS_INIT;

    options.forward_to = "branch-office-1/incoming.orders";
    for (int i = 2; i <= RM_MAX_FORWARD_SITES; i++)
        options.forward_to = fx_format("%s,branch-office-%d/incoming.orders", options.forward_to, i);
    const char *queue = fx_queue_with(&options);

    if (fx_database()->durable)
        RM_EXPECT_CONTAINS(expect_success(fx_rmctl(NULL, "queue", "show", queue)), options.forward_to);
    RM_EXPECT_OK(rm_queue_delete(fx_connection(), queue, false));
    options.forward_to = fx_format("%s,one-more/orders", options.forward_to);
    RM_EXPECT_ERROR(rm_queue_create(fx_connection(), queue, &options), RM_INVALID, "at most 100 sites");
}

RM_UNIT_TEST(an_unsafe_site_is_refused)
{
    static const char *const bad[][2] = {
        {"http://osaka.example:8620", "must be https"},
        {"http://127.0.0.1.example", "must be https"},
        {"http://[::1].example", "must be https"},
        {"http://127.0.0.1:1@osaka.example", "cannot hold a user"},
        {"file:///etc/hosts", "a URL such as"},
        {"https://a b", "a URL such as"},
        {"https:///soap", "names no host"},
    };
    rm_connection *connection = site_new("tokyo", "sqlite")->connection;
    rm_endpoint endpoint = {0};
    rm_site site = RM_SITE_INIT;

    site.name = "osaka";
    site.endpoints = &endpoint;
    site.endpoint_count = 1;
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        endpoint.url = bad[i][0];
        RM_EXPECT_ERROR(rm_site_add(connection, &site), RM_INVALID, bad[i][1]);
    }
    endpoint.url = "http://[::1]:8620";
    site.token = "a\r\nHost: b";
    RM_EXPECT_ERROR(rm_site_add(connection, &site), RM_INVALID, "one word");
    site.token = NULL;
    RM_EXPECT_OK(rm_site_add(connection, &site));
    RM_EXPECT_STATUS(rm_site_add(connection, &site), RM_EXISTS);
}

RM_TEST(sites_and_sets_are_managed_without_showing_a_token)
{
    test_site *tokyo = site_new("tokyo", NULL);

    site_ctl(tokyo, "site", "add", "osaka", "https://a.example", "https://b.example", "--token-file",
             fx_write_file("token", "secret"), "--policy", "weighted", "--weights", "0,99");
    site_ctl(tokyo, "site", "alter", "osaka", "--timeout", "1m");
    const char *shown = site_ctl(tokyo, "site", "list", "--json");

    RM_EXPECT_CONTAINS(shown, "\"weights\":[0,99],\"policy\":\"weighted\",\"hasToken\":true");
    RM_EXPECT_CONTAINS(shown, "\"timeoutMs\":60000");
    RM_EXPECT_LACKS(shown, "secret");
    RM_EXPECT_CONTAINS(site_ctl(tokyo, "site", "list"), " 0,99 ");
    RM_EXPECT_CONTAINS(site_try(tokyo, "site", "alter", "osaka", "--weights", "1").err,
                       "each of the 2 endpoints");
    RM_EXPECT_CONTAINS(
        site_try(tokyo, "site", "alter", "osaka", "--token-file", fx_write_file("two", "a\nb\n")).err,
        "line 2");
    RM_EXPECT_ERROR(rm_site_set_define(tokyo->connection, "west", FX_ARGV("osaka", "kobe")), RM_NOT_FOUND,
                    "'kobe'");
    RM_EXPECT_OK(rm_site_set_define(tokyo->connection, "west", FX_ARGV("osaka")));
    RM_EXPECT_CONTAINS(site_ctl(tokyo, "site-set", "list", "--json"),
                       "{\"name\":\"west\",\"sites\":[\"osaka\"]}");
    site_forward(tokyo, TRANSFER_QUEUE, "osaka/orders");
    RM_EXPECT_CONTAINS(link_to(tokyo, "west").reason, "no rmd is forwarding");
    RM_EXPECT_ERROR(rm_link_resolve(tokyo->connection, TRANSFER_QUEUE, "osaka", RM_RESOLUTION_RESEND),
                    RM_ILLEGAL_STATE, "not stopped");
    RM_EXPECT_ERROR(rm_site_remove(tokyo->connection, "osaka"), RM_ILLEGAL_STATE, "in the set 'west'");
    site_ctl(tokyo, "site-set", "remove", "west");
    site_ctl(tokyo, "site", "remove", "osaka");
    RM_EXPECT_CONTAINS(link_to(tokyo, NULL).reason, "not defined");
}

RM_UNIT_TEST(the_two_site_sample_runs)
{
    const char *output =
        expect_success(fx_run(NULL, FX_ARGV(fx_source_path("samples/two-sites"), fx_build_path(""))));

    RM_EXPECT_CONTAINS(output, "order 1\norder 2\norder 3\norder 4\norder 5\norder 6\n");
}
