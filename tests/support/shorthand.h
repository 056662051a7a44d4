/* Calls that must succeed, as expressions. What they return lasts until the test ends. */
#ifndef TESTS_SHORTHAND_H
#define TESTS_SHORTHAND_H

#include "support/fixture.h"

rm_session *session_on(rm_connection *connection, rm_session_mode mode);
rm_statistics statistics_of(rm_connection *connection);

/* Frees @p message when the test ends. */
rm_message *keep(rm_message *message);
rm_message *from_json(const char *json);
const char *to_json(const rm_message *message);
rm_message *new_text(const char *text);
const char *text_of(const rm_message *message);
int delivery_count(const rm_message *message);

/* Commits the texts "0", "1" and so on. */
void put_numbers(const char *queue, int count);
void expect_nothing(rm_receiver *receiver);

/* Waits until the server has run for so long that an owner can be taken for dead. */
void outlive_servers_grace(void);

void end_transaction(SQLHDBC handle, SQLSMALLINT how);

/* The output of a command that must have ended with 0. */
const char *expect_success(fx_result result);
/* Self-signed for 127.0.0.1, in NAME.crt and NAME.key. */
void make_certificate(const char *name);

#endif
