/* What the client's tests share. As with the fixtures, everything lasts until the test ends. */
#ifndef TESTS_CLIENT_COMMON_H
#define TESTS_CLIENT_COMMON_H

#include <pthread.h>
#include <stdatomic.h>

#include "support/shorthand.h"

/* Long enough for something that must not happen to show, as a rule. */
#define GLANCE_MS 100

/* Words that any thread adds, in order, with a space between them. */
void note(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *notes(void);
size_t note_count(void);
/* Waits for as many notes as @p expected has, and then compares. */
#define EXPECT_NOTES(expected) RM_EXPECT_TEXT(await_notes(expected), expected)
const char *await_notes(const char *expected);

const char *string_property(const rm_message *message, const char *name);

/* Listeners that note "TEXT", and "TEXT#DELIVERIES". */
rm_status note_text(rm_session *session, rm_message *message, void *context);
rm_status note_delivery(rm_session *session, rm_message *message, void *context);

/* Notes the text, and then waits until the `atomic_bool` that is its context is true. */
rm_status note_and_hold(rm_session *session, rm_message *message, void *context);

rm_session *shareable_session(rm_connection *connection, rm_session_mode mode);
rm_connection *connect_with(const char *settings);
/* The handle must outlast the session, so make it before the first use of fx_connection(). */
rm_session *session_on_handle(SQLHDBC handle);
SQLHDBC lent_handle(rm_session *session);
int server_session_of(SQLHDBC handle);
/* Returns when the session is gone. */
void kill_server_session(int id);

/* Sends each word of @p texts, in one commit. */
void put_all(const char *queue, const char *texts);
/* Receives @p count messages, and joins their texts with spaces. */
const char *receive_all(rm_receiver *receiver, size_t count);
/* The same, in a session of its own that acknowledges them. */
const char *drain(const char *queue, size_t count);
void expect_no_message(rm_receiver *receiver, int64_t timeout_ms);

void insert_row(SQLHDBC handle, const char *table, int id);
int64_t count_rows(const char *table);

/* A queue with a backout queue of its own, whose name goes to @p out_backout. */
const char *queue_with_backout(rm_queue_options options, const char **out_backout);
/* The same, for a queue that allows so many deliveries. */
const char *queue_allowing(int deliveries, const char **out_backout);
/* Options that retry at once. */
rm_handler_options eager_options(void);
rm_handler *start_handler(const char *queue, rm_listener listener, void *context,
                          const rm_handler_options *options);

typedef struct task task;
task *start_task(void (*run)(void *argument), void *argument);
bool task_done(const task *started);
void finish_task(task *started);
/* To run as a task. */
void close_session(void *session);

#endif
