/* What the tests of rmctl share. */
#ifndef TESTS_RMCTL_TOOLS_H
#define TESTS_RMCTL_TOOLS_H

#include <jansson.h>

#include "support/fixture.h"

/* For what goes through a database, which another process must be able to reach. */
#define RMCTL_TEST(test)                    \
    static void test##_body(void);          \
    RM_TEST(test)                           \
    {                                       \
        RM_ONLY_IF(fx_database()->durable); \
        test##_body();                      \
    }                                       \
    static void test##_body(void)

/* For what is alike on every database. */
#define RMCTL_TEST_ONCE(test)        \
    static void test##_body(void);   \
    RM_TEST(test)                    \
    {                                \
        RM_ONLY_IF(fx_on("sqlite")); \
        test##_body();               \
    }                                \
    static void test##_body(void)

const char *expect_exit(const char *file, int line, fx_result result, int status, const char *error_part);

/* These check the exit status and a part of the standard error, and give the standard output. */
#define EXPECT_EXIT(result, status, error_part) \
    expect_exit(__FILE__, __LINE__, (result), (status), (error_part))
#define RUN(...) EXPECT_EXIT(fx_rmctl(NULL, __VA_ARGS__), 0, "")
#define FEED(input, ...) EXPECT_EXIT(fx_rmctl((input), __VA_ARGS__), 0, "")
#define REFUSED(status, error_part, ...) EXPECT_EXIT(fx_rmctl(NULL, __VA_ARGS__), (status), (error_part))

/* Runs a script in which $0 is rmctl and the other arguments follow. */
#define SHELL(script, ...) \
    fx_run(NULL, FX_ARGV("bash", "-o", "pipefail", "-c", (script), fx_build_path("rmctl"), __VA_ARGS__))

/* As SHELL() with one argument, on a terminal where @p typed is waiting. `out` is what the screen got. */
fx_result on_terminal(const char *typed, const char *script, const char *argument);

/* An array of the objects that --json printed. */
json_t *parse_lines(const char *text);
/* Of one element of such an array. "a.b" looks inside the object "a". */
json_t *field(json_t *rows, size_t index, const char *key);
const char *text_field(json_t *rows, size_t index, const char *key);
int64_t number_field(json_t *rows, size_t index, const char *key);

/* The lines "first" to "last". */
const char *numbered_lines(int first, int last);
/* Sends text with rmctl, and gives the message's id. */
const char *send_for_id(const char *queue, const char *text);
/* Has a command fail on each message of a queue until all are dead. */
void kill_messages(const char *queue);
/* SIGTERM, and expects a clean exit. */
void stop_consumer(fx_process *consumer);
/* A zombie counts as gone. */
bool is_gone(long pid);
/* Receives all, and expects the numbers "first" to "last", none of them delivered before. */
void expect_undelivered(const char *queue, int first, int last);

#endif
