/* Against gSOAP, in a program generated from the WSDL that rmd serves. */
#include <stdatomic.h>
#include <string.h>

#include "transfer/sites.h"

static void expect_to_take_from_gsoap(const test_site *osaka, const char *token)
{
    int16_t lot = 0;

    RM_EXPECT_TEXT(
        expect_success(
            fx_run(NULL, FX_ARGV("./peer", "send", fx_format("%s/soap", loopback_url(osaka->port)), token))),
        "acknowledged 1\nacknowledged 2\nacknowledged 3\nterminated\n");
    RM_EXPECT_INT(depth_of(osaka, "orders"), 6);
    expect_numbers(osaka, "orders", 1, 5);
    RM_EXPECT_OK(rm_message_get_short_property(take_message(osaka, "orders"), "lot", &lot));
    RM_EXPECT_INT(lot, 7);
}

static proxy_fault lose_some(const char *request, size_t size, void *batches)
{
    (void)size;
    /* Apache CXF takes no CloseSequence without it. */
    if (strstr(request, "<r:CloseSequence>") != NULL)
        RM_EXPECT_CONTAINS(request, "<r:LastMsgNumber>");

    int number = strstr(request, "<r:MessageNumber>") == NULL ? 0 : ++*(atomic_int *)batches;

    return number == 1 ? PROXY_LOSE_REPLY : number == 3 ? PROXY_LOSE_REQUEST : PROXY_PASS;
}

static void expect_to_give_to_gsoap(const test_site *tokyo)
{
    int port = fx_free_port();
    atomic_int *batches = fx_alloc(sizeof *batches);
    fx_process *peer = fx_start(FX_ARGV("./peer", "serve", fx_format("%d", port)));
    const char *expected = "";

    fx_await(peer, "listening");
    site_ctl(tokyo, "site", "add", "gsoap", loopback_url(start_proxy(port, lose_some, batches)),
             "--retry-short", "20ms");
    site_forward(tokyo, TRANSFER_QUEUE, "gsoap/注文");
    for (int first = 1; first < 9; first += 2) {
        send_numbers(tokyo, TRANSFER_QUEUE, first, first + 1);
        RM_WAIT_UNTIL(depth_of(tokyo, TRANSFER_QUEUE) == 0);
        expected =
            fx_format("%s注文 JMSXProducerTXID %d\n注文 JMSXProducerTXID %d\n", expected, first, first + 1);
    }
    RM_EXPECT_TEXT(fx_output(peer), expected);
    RM_EXPECT(*batches >= 6);
}

RM_UNIT_TEST(gsoap_sends_to_and_receives_from_rmd)
{
    test_site *site = site_new("osaka", "sqlite");
    char *token = fx_read_file(site_admit(site, "gsoap"), NULL);

    token[strcspn(token, "\n")] = '\0';
    site_start(site);
    expect_success(
        fx_run(NULL, FX_ARGV("curl", "-sSf", "--noproxy", "*", "-u", fx_format("gsoap:%s", token), "-o",
                             "served.wsdl", fx_format("%s/soap?wsdl", loopback_url(site->port)))));
    RM_EXPECT_CONTAINS(fx_read_file("served.wsdl", NULL),
                       fx_format("location=\"%s/soap\"", loopback_url(site->port)));
    expect_success(fx_run(NULL, FX_ARGV(fx_source_path("tests/transfer/gsoap/build"), "served.wsdl")));
    expect_to_take_from_gsoap(site, token);
    expect_to_give_to_gsoap(site);
}
