/* What a DBA does to a store, for the tests of restores and migrations. */
#ifndef TESTS_RESTORE_TOOLS_H
#define TESTS_RESTORE_TOOLS_H

#include "support/shorthand.h"

/* A bare store in a database of its own, which on PostgreSQL is created with @p options. It skips the test
 * behind a pooler, which knows no other database. */
const fx_store *bare_database(const char *options);
/* Runs a script in the database's own client, as the superuser, and gives what it prints. */
fx_result try_script(const fx_store *store, const char *script);
const char *run_script(const fx_store *store, const char *script);

/* `rmctl init` as the owner, with the test's two roles where there are any. Gives its progress. */
const char *run_init(const fx_store *store);
/* What `rmctl init --print` gives for those roles. */
const char *printed_script(const fx_store *store);
/* doctor finds no problem with the objects or the rows, or one that holds @p part. */
void expect_sound(const char *url);
void expect_problem(const char *url, const char *part);
/* Receives exactly these texts, which have a space between them, in this order. */
void expect_texts(rm_connection *connection, const char *queue, const char *texts);

/* A text that is the same for two stores with the same objects. */
const char *describe_objects(const fx_store *store);
/* Runs the @p number th console block, from 1, under a heading of docs/backup.md. */
void play_manual(const fx_store *store, const char *heading, int number);

#endif
