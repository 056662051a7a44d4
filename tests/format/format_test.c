/* Stored data lasts: this build opens, whole, the stores that released formats wrote. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "format/stored.h"

#define CENTURY_MS (INT64_C(36500) * 24 * 3600 * 1000)
#define HEADERS(n) "{\"id\":\"ID:01900000-0000-7000-8000-00000000000" #n "\",\"timestamp\":1718000000123,"

/* In the order of their delivery. */
static const char *const bodies[] = {
    HEADERS(1) "\"priority\":9,\"text\":\"注文 \\u0000 '\\\"\\\\ 🍎\"}",
    HEADERS(2) "\"priority\":4,\"bytes\":\"AP8nXAo=\",\"deliveryMode\":\"NON_PERSISTENT\"}",
    HEADERS(
        3) "\"priority\":4,\"map\":{\"c\":{\"char\":\"x\"},\"b\":{\"bytes\":\"AP8=\"},\"n\":null,\"d\":0.1}}",
    HEADERS(4) "\"priority\":4,\"stream\":[true,{\"byte\":-1},{\"short\":2},3,{\"long\":4},{\"float\":0.5},"
               "\"s\"]}",
    HEADERS(5) "\"priority\":4,\"object\":\"rO0ABXA=\",\"objectType\":\"shop.Order\"}",
    HEADERS(6) "\"priority\":4,\"text\":null}",
    HEADERS(7) "\"priority\":4,\"text\":\"\"}",
    HEADERS(8) "\"priority\":0,\"correlationId\":\"req-17\",\"replyTo\":\"answers\",\"type\":\"order\","
               "\"properties\":{\"t\":true,\"b\":{\"byte\":-128},\"h\":{\"short\":300},\"i\":7,"
               "\"l\":{\"long\":\"9007199254740993\"},\"f\":{\"float\":0.1},\"d\":{\"double\":\"NaN\"},\"s\":"
               "\"é\"}}",
};
#define BODY_COUNT (sizeof bodies / sizeof *bodies)

static void send_json(rm_session *session, const char *queue, const char *json, rm_send_options options)
{
    rm_message *message = from_json(json);
    options.keep_headers = true;
    RM_EXPECT_OK(rm_sender_send_with(fx_sender(session, queue), message, &options));
    RM_EXPECT_OK(rm_session_commit(session));
}

static const char *in_group(const char *text, const char *group)
{
    return fx_format("{\"text\":\"%s\",\"properties\":{\"JMSXGroupID\":\"%s\"}}", text, group);
}

static void create_queues(rm_connection *connection)
{
    const rm_queue_options usual = RM_QUEUE_OPTIONS_INIT;
    rm_queue_options grouped = usual, serial = usual, keeping = usual, alias = usual;
    grouped.grouped = serial.serial = true;
    keeping.keep_ms = keeping.dedup_window_ms = CENTURY_MS;
    keeping.max_depth = 2;
    alias.alias_of = "bodies";
    RM_EXPECT_OK(rm_queue_create(connection, "bodies", NULL));
    RM_EXPECT_OK(rm_queue_create(connection, "held", NULL));
    RM_EXPECT_OK(rm_queue_create(connection, "別名", &alias));
    RM_EXPECT_OK(rm_queue_create(connection, "grouped", &grouped));
    RM_EXPECT_OK(rm_queue_create(connection, "serial", &serial));
    RM_EXPECT_OK(rm_queue_create(connection, "keeping", &keeping));
}

/* What tests/format/write runs. It ends as a crash would, holding a claim. */
RM_CHILD(fill_store)
{
    const rm_send_options usual = RM_SEND_OPTIONS_INIT;
    rm_send_options keyed = usual, delayed = usual;
    keyed.dedup_key = "once";
    delayed.delay_ms = CENTURY_MS;
    rm_connection *connection = fx_connect(NULL);
    rm_session *session = session_on(connection, RM_TRANSACTED);
    create_queues(connection);
    for (size_t i = 0; i < BODY_COUNT; i++)
        send_json(session, "bodies", bodies[i], usual);
    send_json(session, "grouped", in_group("a1", "a"), usual);
    send_json(session, "grouped", in_group("a2", "a"), usual);
    send_json(session, "grouped", in_group("b1", "b"), usual);

    send_json(session, "serial", "{\"text\":\"poison\"}", usual);
    send_json(session, "serial", "{\"text\":\"behind\"}", usual);
    fx_receive(fx_receiver(session, "serial"));
    RM_EXPECT_OK(rm_session_reject(session, "no such account"));
    send_json(session, "keeping", "{\"text\":\"consumed\",\"correlationId\":\"traced\"}", keyed);
    fx_receive(fx_receiver(session, "keeping"));
    send_json(session, "keeping", "{\"text\":\"delayed\"}", delayed);

    const rm_record_change record = {sizeof record, "note", "名前", RM_ANY_VERSION, "a\0b", 3, NULL, 0};
    for (int version = 1; version <= 2; version++) {
        RM_EXPECT_OK(rm_session_change_record(session, &record));
        RM_EXPECT_OK(rm_session_commit(session));
    }
    send_json(session, "held", "{\"text\":\"orphan\"}", usual);
    fx_receive(fx_receiver(session, "held"));
    _exit(0);
}

const fx_store *store_of_format_1(const char *options)
{
    const fx_store *store = bare_database(options);
    const char *dump =
        fx_read_file(fx_source_path(fx_format("tests/format/1/%s.sql", fx_database()->name)), NULL);
    run_script(store, dump);
    /* Its routines name their schema. */
    if (fx_on("postgresql"))
        run_script(store, fx_format("ALTER DATABASE %s SET search_path = stored", store->name));
    return store;
}

/* Without what a delivery adds. */
static char *canonical(const rm_message *message)
{
    static const char *const filter =
        "del(.destination, .deliveryMode, .expiration) | "
        ".properties |= (. // {} | with_entries(select(.key | test(\"^JMS\") | not)))";
    char *json = NULL;
    RM_EXPECT_OK(rm_message_to_json(message, &json));
    fx_result result = fx_run(json, FX_ARGV("jq", "-cS", filter));
    free(json);
    RM_EXPECT_INT(result.status, 0);
    return fx_format("%s", result.out);
}

static void expect_same(const rm_message *found, const char *json)
{
    rm_message *written = from_json(json);
    rm_delivery_mode mode;
    RM_EXPECT_TEXT(canonical(found), canonical(written));
    RM_EXPECT_OK(rm_message_get_delivery_mode(found, &mode));
    RM_EXPECT_INT(mode, strstr(json, "NON_PERSISTENT") != NULL ? RM_NON_PERSISTENT : RM_PERSISTENT);
}

static void expect_bodies(rm_session *session)
{
    /* Through the stored hash of the correlation id. */
    rm_receiver *selective = NULL;
    RM_EXPECT_OK(rm_receiver_open(session, "bodies", "JMSCorrelationID = 'req-17'", &selective));
    expect_same(fx_receive(selective), bodies[BODY_COUNT - 1]);
    send_json(session, "bodies", "{\"text\":\"new\"}", (rm_send_options)RM_SEND_OPTIONS_INIT);
    rm_receiver *receiver = fx_receiver(session, "別名");
    for (size_t i = 0; i < BODY_COUNT - 1; i++)
        expect_same(fx_receive(receiver), bodies[i]);
    RM_EXPECT_TEXT(fx_receive_text(receiver), "new");
    expect_nothing(receiver);
}

static void expect_groups(rm_session *session)
{
    send_json(session, "grouped", in_group("b2", "b"), (rm_send_options)RM_SEND_OPTIONS_INIT);
    rm_receiver *receiver = fx_receiver(session, "grouped");
    for (int place = 1; place <= 2; place++) {
        RM_EXPECT_TEXT(fx_receive_text(receiver), fx_format("a%d", place));
        RM_EXPECT_TEXT(fx_receive_text(receiver), fx_format("b%d", place));
        expect_nothing(receiver);
        RM_EXPECT_OK(rm_session_commit(session));
    }
}

static const char *output_of(fx_result result)
{
    RM_EXPECT_TEXT(result.err, "");
    return result.out;
}

static void expect_dead_letter(rm_session *session)
{
    rm_receiver *receiver = fx_receiver(session, "serial");
    expect_nothing(receiver);
    RM_EXPECT_CONTAINS(output_of(fx_rmctl(NULL, "dead", "list", "--json")), "no such account");
    RM_EXPECT_TEXT(fx_receive_text(fx_receiver(session, RM_DEAD_QUEUE)), "poison");
    RM_EXPECT_OK(rm_session_commit(session));
    RM_EXPECT_TEXT(fx_receive_text(receiver), "behind");
}

/* The delay, the key and the kept copy last a century from when the files were written. */
static void expect_keeping(rm_session *session)
{
    rm_send_options keyed = RM_SEND_OPTIONS_INIT;
    size_t duplicates = 0;
    keyed.dedup_key = "once";
    expect_nothing(fx_receiver(session, "keeping"));
    RM_EXPECT_CONTAINS(output_of(fx_rmctl(NULL, "message", "list", "keeping", "--json")), "\"delayed\"");
    RM_EXPECT_CONTAINS(output_of(fx_rmctl(NULL, "trace", "traced", "--json")), "\"consumed\"");
    send_json(session, "keeping", "{}", keyed);
    RM_EXPECT_OK(rm_session_get_duplicates(session, &duplicates));
    RM_EXPECT_INT(duplicates, 1);
    fx_send(fx_sender(session, "keeping"), "second");
    fx_send(fx_sender(session, "keeping"), "third");
    RM_EXPECT_STATUS(rm_session_commit(session), RM_QUEUE_FULL);
}

static rm_status expect_record(const rm_record *record, void *unused)
{
    (void)unused;
    RM_EXPECT(record->version == 2 && record->data_size == 3 && memcmp(record->data, "a\0b", 3) == 0);
    return RM_OK;
}

void expect_all_of_format_1(const fx_store *store)
{
    setenv("RM_URL", store->url, 1);
    rm_connection *connection = fx_connect(NULL);
    expect_bodies(session_on(connection, RM_TRANSACTED));
    expect_groups(session_on(connection, RM_TRANSACTED));
    expect_dead_letter(session_on(connection, RM_TRANSACTED));
    expect_keeping(session_on(connection, RM_TRANSACTED));
    RM_EXPECT_OK(rm_record_get(connection, "note", "名前", expect_record, NULL));
    RM_EXPECT_CONTAINS(output_of(fx_rmctl(NULL, "site", "list")), "https://osaka.example:8620");
    RM_EXPECT_CONTAINS(output_of(fx_rmctl(NULL, "user", "list")), "clerk");

    bool redelivered = false;
    RM_EXPECT_OK(rm_message_get_redelivered(
        fx_receive(fx_receiver(session_on(connection, RM_TRANSACTED), "held")), &redelivered));
    RM_EXPECT(redelivered);
}

RM_TEST(a_store_of_format_1_opens_whole)
{
    const fx_store *store = store_of_format_1("");
    if (fx_database()->server)
        run_init(store);
    expect_all_of_format_1(store);
}
