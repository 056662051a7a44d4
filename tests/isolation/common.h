/* Shared by the tests that trouble stays where it is. */
#ifndef TESTS_ISOLATION_COMMON_H
#define TESTS_ISOLATION_COMMON_H

#include "support/shorthand.h"

/* Ends with NULL. */
extern const char *const isolation_levels[];

/* A new handle of the application's own, whose transactions have this isolation. */
SQLHDBC handle_at(const char *level);
/* Leaves no transaction open on the handle. */
rm_session *session_on_handle(SQLHDBC handle);

/* The group may be NULL, and the times 0. */
typedef struct terms {
    const char *group;
    int64_t delay_ms, ttl_ms;
} terms;

rm_status try_send(rm_session *session, const char *queue, const char *text, terms how);
/* Sends and commits. */
void put(const char *queue, const char *text, terms how);
/* Receives, without waiting, until there is nothing more, and joins the texts with spaces. */
const char *take_all(const char *queue);

const char *grouped_queue(int64_t max_depth);
const char *limited_queue(int64_t max_depth);
rm_queue_options options_of(const char *queue);

/* For SQL: a table's qualified name, and a queue's id. */
const char *table(const char *name);
long long id_of(const char *queue);

#endif
