/* Endpoints, several sites, and heartbeats. */
#include <stdatomic.h>
#include <string.h>

#include "transfer/sites.h"

typedef struct gate {
    _Atomic proxy_fault fault;
    atomic_bool cut_after_batch;
    atomic_int batches, heartbeats, probes;
} gate;

static proxy_fault keep_gate(const char *request, size_t size, void *context)
{
    gate *self = context;
    bool is_batch = strstr(request, "<r:MessageNumber>") != NULL,
         is_probe = strstr(request, "urn:rmsg:probe") != NULL;

    (void)size;
    ++*(is_batch ? &self->batches : is_probe ? &self->probes : &self->heartbeats);
    if (is_batch && atomic_exchange(&self->cut_after_batch, false)) {
        self->fault = PROXY_LOSE_REQUEST;
        return PROXY_LOSE_REPLY;
    }
    return self->fault;
}

/* Each in a batch of its own. */
static void send_singly(const test_site *site, int first, int last)
{
    for (int number = first; number <= last; number++) {
        send_numbers(site, TRANSFER_QUEUE, number, number);
        RM_WAIT_UNTIL(depth_of(site, TRANSFER_QUEUE) == 0);
    }
}

RM_UNIT_TEST(a_standby_endpoint_serves_until_the_first_choice_is_back)
{
    site_pair pair = pair_new("sqlite", NULL, NULL);
    gate *first = fx_alloc(sizeof *first), *standby = fx_alloc(sizeof *standby);

    site_ctl(pair.tokyo, "site", "alter", "osaka",
             loopback_url(start_proxy(pair.osaka->port, keep_gate, first)),
             loopback_url(start_proxy(pair.osaka->port, keep_gate, standby)));
    pair_start(pair);
    send_singly(pair.tokyo, 1, 3);
    RM_EXPECT_INT(standby->batches, 0);
    first->cut_after_batch = true;
    send_singly(pair.tokyo, 4, 10);
    RM_WAIT_UNTIL(link_to(pair.tokyo, "osaka").endpoints_down == 1);
    RM_WAIT_UNTIL(first->probes >= 2);
    RM_EXPECT_INT(first->batches, 4);
    RM_EXPECT_INT(standby->batches, 6);
    first->fault = PROXY_PASS;
    int sent = 10;

    RM_WAIT_UNTIL((sent++, send_singly(pair.tokyo, sent, sent), first->batches > 4));
    first->fault = standby->fault = PROXY_LOSE_REQUEST;
    send_numbers(pair.tokyo, TRANSFER_QUEUE, sent + 1, sent + 1);
    RM_EXPECT_INT(await_link(pair.tokyo, "osaka", RM_LINK_DOWN, "127.0.0.1").backlog, 1);
    standby->fault = PROXY_PASS;
    expect_arrival(pair, 1, sent + 1);
}

typedef struct fork_of_sites {
    test_site *tokyo, *osaka, *kobe;
    gate *to_osaka;
} fork_of_sites;

static fork_of_sites start_fork(const char *forward_to, int backlog_at_osaka)
{
    fork_of_sites sites = {site_new("tokyo", "sqlite"), site_new("osaka", "sqlite"),
                           site_new("kobe", "sqlite"), fx_alloc(sizeof(gate))};

    site_join(sites.tokyo, sites.osaka, start_proxy(sites.osaka->port, keep_gate, sites.to_osaka));
    site_join(sites.tokyo, sites.kobe, sites.kobe->port);
    site_forward(sites.tokyo, TRANSFER_QUEUE, forward_to);
    send_numbers(sites.osaka, "orders", 1, backlog_at_osaka);
    site_start(sites.kobe);
    pair_start((site_pair){sites.tokyo, sites.osaka});
    await_link(sites.tokyo, "osaka", RM_LINK_UP, "");
    await_link(sites.tokyo, "kobe", RM_LINK_UP, "");
    return sites;
}

RM_UNIT_TEST(a_batch_that_one_site_may_have_taken_never_goes_to_the_standby)
{
    fork_of_sites sites = start_fork("osaka/orders,kobe/orders", 0);

    sites.to_osaka->cut_after_batch = true;
    send_numbers(sites.tokyo, TRANSFER_QUEUE, 1, 1);
    RM_EXPECT_INT(await_link(sites.tokyo, "osaka", RM_LINK_DOWN, "").unconfirmed, 1);
    send_numbers(sites.tokyo, TRANSFER_QUEUE, 2, 5);
    expect_numbers(sites.kobe, "orders", 2, 5);

    /* Not even when the queue no longer names that site. */
    site_ctl(sites.tokyo, "queue", "alter", TRANSFER_QUEUE, "--forward-to", "kobe/orders");
    sites.to_osaka->fault = PROXY_PASS;
    expect_arrival((site_pair){sites.tokyo, sites.osaka}, 1, 1);
    RM_EXPECT_INT(depth_of(sites.kobe, "orders"), 0);
}

RM_UNIT_TEST(weights_share_the_messages_among_sites)
{
    fork_of_sites sites = start_fork("weighted:osaka=80/orders,kobe=20/orders", 0);

    send_singly(sites.tokyo, 1, 100);
    int64_t at_kobe = depth_of(sites.kobe, "orders");

    RM_EXPECT_INT(depth_of(sites.osaka, "orders") + at_kobe, 100);
    RM_EXPECT(at_kobe > 0 && at_kobe < 50);
}

RM_UNIT_TEST(the_least_loaded_site_takes_the_messages)
{
    fork_of_sites sites = start_fork("least-loaded:osaka/orders,kobe/orders", 50);

    send_singly(sites.tokyo, 1, 10);
    RM_EXPECT_INT(depth_of(sites.kobe, "orders"), 10);
    expect_numbers(sites.osaka, "orders", 1, 50);
    int sent = 10;

    RM_WAIT_UNTIL((sent++, send_singly(sites.tokyo, sent, sent), depth_of(sites.osaka, "orders") > 0));
}

RM_UNIT_TEST(pausing_a_set_holds_all_its_sites)
{
    fork_of_sites sites = start_fork("osaka/orders,kobe/orders", 0);

    site_ctl(sites.tokyo, "site-set", "define", "west", "osaka", "kobe");
    site_ctl(sites.tokyo, "site", "pause", "west");
    fx_await(sites.tokyo->rmd, "site 'osaka' is paused");
    fx_await(sites.tokyo->rmd, "site 'kobe' is paused");
    send_numbers(sites.tokyo, TRANSFER_QUEUE, 1, 3);
    site_ctl(sites.tokyo, "site", "resume", "kobe");
    expect_arrival((site_pair){sites.tokyo, sites.kobe}, 1, 3);
    RM_EXPECT_INT(link_to(sites.tokyo, "osaka").state, RM_LINK_PAUSED);
    site_ctl(sites.tokyo, "site", "resume", "west");
    await_link(sites.tokyo, "osaka", RM_LINK_UP, "");
    send_numbers(sites.tokyo, TRANSFER_QUEUE, 4, 6);
    expect_arrival((site_pair){sites.tokyo, sites.osaka}, 4, 6);
}

RM_UNIT_TEST(a_queue_forwards_to_the_sites_of_a_set_and_follows_its_changes)
{
    fork_of_sites sites = start_fork("osaka/orders,kobe/orders", 0);

    site_ctl(sites.tokyo, "site-set", "define", "west", "kobe", "osaka");
    site_forward(sites.tokyo, "to-west", "west/orders");
    send_numbers(sites.tokyo, "to-west", 1, 3);
    expect_numbers(sites.kobe, "orders", 1, 3);
    site_ctl(sites.tokyo, "site-set", "define", "west", "osaka");
    int sent = 3;

    RM_WAIT_UNTIL(
        (sent++, send_numbers(sites.tokyo, "to-west", sent, sent), depth_of(sites.osaka, "orders") > 0));

    /* A user that is called like a set does not have its replies sent to other sites. */
    site_forward(sites.tokyo, "replies@west", "west/orders");
    RM_EXPECT_CONTAINS(site_ctl(sites.tokyo, "site", "status", "--json"),
                       "{\"queue\":\"replies@west\",\"site\":\"west\"");
}

RM_UNIT_TEST(the_last_of_a_hundred_sites_is_reached)
{
    site_pair pair = {site_new("tokyo", "sqlite"), site_new("osaka", "sqlite")};
    const rm_endpoint nobody = {loopback_url(fx_free_port()), 1};
    const char *members[RM_MAX_FORWARD_SITES] = {0};
    rm_site down = RM_SITE_INIT;

    down.endpoints = &nobody;
    down.endpoint_count = 1;
    for (int i = 0; i < RM_MAX_FORWARD_SITES - 1; i++) {
        down.name = members[i] = fx_format("down-%d", i);
        RM_EXPECT_OK(rm_site_add(pair.tokyo->connection, &down));
    }
    RM_EXPECT_OK(rm_site_set_define(pair.tokyo->connection, "others", members));
    site_join(pair.tokyo, pair.osaka, pair.osaka->port);
    site_ctl(pair.tokyo, "site", "add", "surplus", nobody.url);
    site_forward(pair.tokyo, TRANSFER_QUEUE, "others/orders,osaka/orders,surplus/orders");
    send_numbers(pair.tokyo, TRANSFER_QUEUE, 1, 3);
    pair_start(pair);
    expect_arrival(pair, 1, 3);
    await_link(pair.tokyo, "surplus", RM_LINK_HELD, "more than 100 sites");
}

static bool hears_silence(const test_site *site)
{
    return strstr(site_ctl(site, "site", "inbound", "--json"), "\"silent\":true") != NULL;
}

RM_UNIT_TEST(both_ends_of_an_idle_link_notice_silence)
{
    gate *line = fx_alloc(sizeof *line);
    site_pair pair = pair_new("sqlite", keep_gate, line);

    site_ctl(pair.tokyo, "site", "alter", "osaka", "--timeout", "900ms");
    pair_start(pair);
    RM_WAIT_UNTIL(line->heartbeats >= 4 && !hears_silence(pair.osaka));
    line->fault = PROXY_SWALLOW;
    await_link(pair.tokyo, "osaka", RM_LINK_DOWN, "silent for 0.6 s");
    RM_WAIT_UNTIL(hears_silence(pair.osaka));
    line->fault = PROXY_PASS;
    await_link(pair.tokyo, "osaka", RM_LINK_UP, "");
    RM_WAIT_UNTIL(!hears_silence(pair.osaka));
    site_stop(pair.tokyo);
    RM_EXPECT_INT(link_to(pair.tokyo, "osaka").state, RM_LINK_UNATTENDED);
}
