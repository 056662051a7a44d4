/* send, receive and browse, with good input and bad. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "rmctl/tools.h"
#include "support/shorthand.h"

RMCTL_TEST(text_goes_through_and_an_empty_queue_exits_with_3)
{
    const char *queue = fx_queue();

    RM_EXPECT_TEXT(RUN("send", queue, "注文 'one'; --"), "");
    RUN("send", queue, "--", "-5");
    RUN("send", queue, "");
    FEED("from\ninput", "send", queue);
    RM_EXPECT_TEXT(RUN("browse", queue, "--count", "2"), "注文 'one'; --\n-5\n");
    RM_EXPECT_TEXT(RUN("receive", queue), "注文 'one'; --\n");
    RM_EXPECT_TEXT(RUN("receive", queue, "--count", "2"), "-5\n\n");
    RM_EXPECT_TEXT(RUN("receive", queue, "--all", "--raw"), "from\ninput");
    RM_EXPECT_TEXT(REFUSED(3, "", "receive", queue, "--wait", "0.05"), "");
    REFUSED(3, "", "browse", queue);
}

RMCTL_TEST(receive_waits_for_a_message_and_for_its_delay)
{
    const char *queue = fx_queue();

    RUN("send", queue, "next hour", "--delay", "1h");
    fx_process *receiver = fx_start_rmctl("receive", queue, "--wait", "forever", "--all");
    RUN("send", queue, "soon", "--delay", "100ms");
    fx_await(receiver, "soon\n");
    stop_consumer(receiver);
    RM_EXPECT_TEXT(fx_output(receiver), "soon\n");
    RM_EXPECT_INT(fx_depth(queue), 1);
}

RMCTL_TEST(headers_and_typed_properties_survive_and_select)
{
    const char *queue = fx_queue();

    RUN("send", queue, "plain");
    RUN("send", queue, "rich", "--priority", "8", "--ttl", "1h", "--correlation-id", "c-1", "--reply-to",
        "answers", "--type", "refund", "--property", "total:long=9007199254740993", "--property",
        "note=a=b:c", "--property", "rush:boolean=true");
    REFUSED(1, "column", "receive", queue, "--selector", "total >");
    RM_EXPECT_TEXT(RUN("browse", queue, "--selector", "total = 9007199254740993 AND rush"), "rich\n");
    RM_EXPECT_TEXT(RUN("receive", queue, "--selector", "note IS NULL", "--all"), "plain\n");

    /* Twice through JSON. */
    FEED(RUN("receive", queue, "--json"), "send", queue, "--jsonl");
    json_t *message = parse_lines(RUN("receive", queue, "--json"));
    RM_EXPECT_TEXT(text_field(message, 0, "text"), "rich");
    RM_EXPECT_INT(number_field(message, 0, "priority"), 8);
    RM_EXPECT(number_field(message, 0, "expiration") > number_field(message, 0, "timestamp"));
    RM_EXPECT_TEXT(text_field(message, 0, "correlationId"), "c-1");
    RM_EXPECT_TEXT(text_field(message, 0, "replyTo"), "answers");
    RM_EXPECT_TEXT(text_field(message, 0, "type"), "refund");
    RM_EXPECT_TEXT(text_field(message, 0, "properties.note"), "a=b:c");
    RM_EXPECT_TEXT(text_field(message, 0, "properties.total.long"), "9007199254740993");
}

RMCTL_TEST_ONCE(a_json_line_without_a_priority_takes_the_queue_s)
{
    const char *queue = fx_unique("q");

    RUN("queue", "create", queue, "--default-priority", "7");
    FEED("{\"text\":\"four\",\"priority\":4}\n{\"text\":\"seven\",\"properties\":{\"priority\":1}}\n", "send",
         queue, "--jsonl");
    FEED("{\"text\":\"quoted\",\"priority\":\"2\"}\n", "send", queue, "--jsonl");
    json_t *messages = parse_lines(RUN("receive", queue, "--all", "--json"));
    RM_EXPECT_INT(number_field(messages, 0, "priority"), 7);
    RM_EXPECT_INT(number_field(messages, 1, "priority"), 4);
    RM_EXPECT_INT(number_field(messages, 2, "priority"), 2);
}

RMCTL_TEST(a_deduplication_key_stores_one_copy)
{
    const char *queue = fx_queue();

    RM_EXPECT_CONTAINS(RUN("send", queue, "x", "--dedup-key", "k", "--json"), "\"sent\":1");
    RM_EXPECT_CONTAINS(RUN("send", queue, "x", "--dedup-key", "k", "--json"), "\"duplicate\":true");
    RM_EXPECT_INT(fx_depth(queue), 1);
}

RMCTL_TEST_ONCE(files_as_people_save_them_give_the_same_messages)
{
    static const char *const lines[] = {"a\n\n b \n", "a\r\n\r\n b \r\n",
                                        "\xef\xbb\xbf"
                                        "a\n\n b ",
                                        "\xef\xbb\xbf"
                                        "a\r\n\r\n b \r"};
    const char *queue = fx_queue();

    for (size_t i = 0; i < sizeof lines / sizeof lines[0]; i++) {
        RUN("send", queue, "--lines", "--file", fx_write_file("lines", lines[i]));
        RM_EXPECT_TEXT(RUN("receive", queue, "--all"), "a\n\n b \n");
    }
    FEED("\xef\xbb\xbf{\"text\":\"a\"}\r\n\r\n \t\r\n{\"text\":\"b\"}", "send", queue, "--jsonl");
    RM_EXPECT_TEXT(RUN("receive", queue, "--all"), "a\nb\n");
    FEED("\xef\xbb\xbf", "send", queue, "--lines");
    EXPECT_EXIT(fx_rmctl("a\rb\r", "send", queue, "--lines"), 1, "CR alone");
    EXPECT_EXIT(fx_rmctl("[\n{\"text\":\"a\"}\n]\n", "send", queue, "--jsonl"), 1, "one object a line");
    REFUSED(1, "UTF-16", "send", queue, "--lines", "--file",
            fx_write_bytes("wide",
                           "\xff\xfe"
                           "a\0\n\0",
                           6));
    RM_EXPECT_INT(fx_depth(queue), 0);
}

RMCTL_TEST(a_bad_line_is_named_and_all_before_it_is_sent)
{
    const char *queue = fx_queue();
    fx_result result =
        fx_rmctl(fx_format("%scaf\xe9\nafter\n", numbered_lines(1, 1500)), "send", queue, "--lines");

    EXPECT_EXIT(result, 1, "line 1501");
    EXPECT_EXIT(result, 1, "UTF-8");
    EXPECT_EXIT(result, 1, "1500 messages were sent before it");
    RM_EXPECT_TEXT(RUN("receive", queue, "--all"), numbered_lines(1, 1500));

    result = fx_rmctl("{\"text\":\"a\"}\n\n{\"text\":\n", "send", queue, "--jsonl");
    EXPECT_EXIT(result, 1, "line 3: bad JSON at column");
    EXPECT_EXIT(result, 1, "1 message was sent before it");
    REFUSED(1, "UTF-8", "send", queue, "caf\xe9");
    REFUSED(1, "cannot open missing.txt", "send", queue, "--file", "missing.txt");
    REFUSED(1, "Is a directory", "send", queue, "--file", ".");
    RM_EXPECT_INT(fx_depth(queue), 1);
}

RMCTL_TEST(lines_fill_a_limited_queue_to_the_last_place)
{
    rm_queue_options options = RM_QUEUE_OPTIONS_INIT;
    options.max_depth = 37;
    const char *queue = fx_queue_with(&options);
    fx_result result = fx_rmctl(numbered_lines(1, 100), "send", queue, "--lines");

    EXPECT_EXIT(result, 1, "line 38");
    EXPECT_EXIT(result, 1, "37 messages were sent before it");
    RM_EXPECT_TEXT(RUN("receive", queue, "--all"), numbered_lines(1, 37));
}

RMCTL_TEST_ONCE(endless_input_is_refused_at_the_limit)
{
    const char *queue = fx_queue();

    REFUSED(1, "over the limit of 64 MiB", "send", queue, "--file", "/dev/zero");
    REFUSED(1, "line 1: a message from /dev/zero is over the limit", "send", queue, "--lines", "--file",
            "/dev/zero");
}

RMCTL_TEST(a_purged_message_can_be_sent_again_once_its_key_is_forgotten)
{
    const char *queue = fx_queue(), *other = fx_queue();
    rm_session *session = fx_session(RM_TRANSACTED);
    rm_sender *sender = fx_sender(session, queue);
    rm_send_options options = RM_SEND_OPTIONS_INIT;

    for (int i = 0; i < 1001; i++) {
        options.dedup_key = fx_format("key-%d", i);
        RM_EXPECT_OK(rm_sender_send_with(sender, new_text("x"), &options));
    }
    RM_EXPECT_OK(rm_session_commit(session));
    RUN("send", other, "x", "--dedup-key", "key-7");
    RUN("queue", "purge", queue, "--yes");
    REFUSED(0, "not sent again", "send", queue, "dropped", "--dedup-key", "key-7");
    RM_EXPECT_TEXT(RUN("queue", "forget", queue, "key-7"), "forgot 1 key\n");
    REFUSED(3, "", "queue", "forget", queue, "key-7");
    RUN("send", queue, "again", "--dedup-key", "key-7");
    REFUSED(0, "not sent again", "send", queue, "dropped", "--dedup-key", "key-8");
    REFUSED(2, "--yes", "queue", "forget", queue);
    RM_EXPECT_TEXT(RUN("queue", "forget", queue, "--yes"), "forgot 1001 keys\n");
    RUN("send", queue, "too", "--dedup-key", "key-8");
    RM_EXPECT_TEXT(RUN("receive", queue, "--all"), "again\ntoo\n");
    REFUSED(0, "not sent again", "send", other, "x", "--dedup-key", "key-7");
}

RMCTL_TEST(lines_are_not_held_while_the_pipe_is_idle)
{
    const char *queue = fx_queue();
    fx_process *sender = fx_start_rmctl("send", queue, "--lines");

    fx_write_input(sender, "one\ntw");
    RM_WAIT_UNTIL(fx_depth(queue) == 1);
    fx_write_input(sender, "o\nunfinished");
    RM_WAIT_UNTIL(fx_depth(queue) == 2);
    fx_signal(sender, SIGTERM);
    fx_await(sender, "2 messages were sent");
    RM_EXPECT_INT(fx_wait(sender), 1);
    RM_EXPECT_TEXT(RUN("receive", queue, "--all"), "one\ntwo\n");
}

RMCTL_TEST(a_full_disk_or_a_closed_output_loses_nothing)
{
    const char *queue = fx_queue();

    FEED(numbered_lines(1, 30), "send", queue, "--lines");
    EXPECT_EXIT(SHELL("\"$0\" receive \"$1\" --all >/dev/full", queue), 1, "No space left on device");
    EXPECT_EXIT(SHELL("\"$0\" receive \"$1\" --all >&-", queue), 1, "cannot write");
    EXPECT_EXIT(SHELL("\"$0\" depth \"$1\" >/dev/full", queue), 1, "No space left on device");
    expect_undelivered(queue, 1, 30);
}

RMCTL_TEST(a_reader_that_leaves_takes_only_what_it_read)
{
    const char *queue = fx_queue();

    FEED(numbered_lines(1, 30), "send", queue, "--lines");
    EXPECT_EXIT(SHELL("\"$0\" receive \"$1\" --all | true", queue), 1, "0 received");
    /* Two messages and the first byte of a third, though the pipe had room for all. */
    RM_EXPECT_TEXT(EXPECT_EXIT(SHELL("\"$0\" receive \"$1\" --all | dd bs=5 count=1 status=none", queue), 1,
                               "2 received"),
                   "1\n2\n3");
    expect_undelivered(queue, 3, 30);
}

static uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state;
}

RMCTL_TEST(a_large_text_file_passes_by_lines_byte_for_byte)
{
    static const char *const words[] = {"Package: ", "libc6 (>= 2.36)", "\\N", "'", "\"", "%s", "\t",
                                        " ",         "日本語",          "🙂"};
    const size_t lines = 20000;
    char *text = fx_alloc(lines * 128);
    char *end = text;
    const char *queue = fx_queue();
    uint64_t state = 7;

    for (size_t line = 0; line < lines; line++) {
        for (uint64_t count = next_random(&state) >> 61; count > 0; count--)
            end = stpcpy(end, words[(next_random(&state) >> 32) % (sizeof words / sizeof words[0])]);
        *end++ = '\n';
    }
    fx_write_file("text", text);
    EXPECT_EXIT(SHELL("\"$0\" send \"$1\" --lines <text", queue), 0, "");
    RM_EXPECT_INT(fx_depth(queue), lines);
    EXPECT_EXIT(SHELL("\"$0\" receive \"$1\" --all | cmp - text", queue), 0, "");
    RM_EXPECT_INT(fx_depth(queue), 0);
}

RMCTL_TEST(a_60_mib_binary_passes_byte_for_byte)
{
    const size_t size = (size_t)60 << 20;
    uint64_t *data = fx_alloc(size);
    const char *queue = fx_queue();
    uint64_t state = 11;

    for (size_t i = 0; i < size / sizeof *data; i++)
        data[i] = next_random(&state);
    RUN("send", queue, "--file", fx_write_bytes("binary", data, size));
    EXPECT_EXIT(SHELL("\"$0\" receive \"$1\" --raw | cmp - binary", queue), 0, "");
    RM_EXPECT_INT(fx_depth(queue), 0);
}

RMCTL_TEST(a_killed_sender_leaves_a_whole_first_part_of_its_input)
{
    const char *queue = fx_queue();
    fx_process *sender =
        fx_start_rmctl("send", queue, "--lines", "--file", fx_write_file("lines", numbered_lines(1, 500000)));

    RM_WAIT_UNTIL(fx_depth(queue) > 0);
    fx_kill(sender);
    const char *got = RUN("receive", queue, "--all");
    RM_EXPECT(strncmp(got, fx_read_file("lines", NULL), strlen(got)) == 0);
}

RMCTL_TEST(a_killed_receiver_loses_nothing)
{
    enum { COUNT = 40, BYTES = 4000 };
    const char *queue = fx_queue();
    rm_session *session = fx_session(RM_TRANSACTED);
    rm_sender *sender = fx_sender(session, queue);

    for (int i = 0; i < COUNT; i++)
        fx_send(sender, fx_format("%0*d", BYTES, i));
    RM_EXPECT_OK(rm_session_commit(session));

    /* Its output is a pipe that is open and never read, so it dies holding messages. */
    EXPECT_EXIT(SHELL("mkfifo stalled", ""), 0, "");
    fx_process *doomed = fx_start(
        FX_ARGV("bash", "-c", "exec \"$0\" receive \"$1\" --all 1<>stalled", fx_build_path("rmctl"), queue));
    RM_WAIT_UNTIL(number_field(parse_lines(RUN("queue", "show", queue, "--json")), 0, "claimed") > 0);
    fx_kill(doomed);

    RM_WAIT_UNTIL(fx_rmctl(NULL, "receive", queue, "--wait", "1", "--selector", "JMSType = 'none'").status ==
                      3 &&
                  number_field(parse_lines(RUN("queue", "show", queue, "--json")), 0, "claimed") == 0);
    const char *got = RUN("receive", queue, "--all");
    RM_EXPECT_INT(strlen(got), COUNT * (BYTES + 1));
    for (int i = 0; i < COUNT; i++)
        RM_EXPECT_INT(strtol(got + (size_t)i * (BYTES + 1), NULL, 10), i);
}
