#ifndef TESTS_FORMAT_STORED_H
#define TESTS_FORMAT_STORED_H

#include "restore/tools.h"

/* A store as format 1 wrote it, not yet migrated. On PostgreSQL its database is created with @p options. */
const fx_store *store_of_format_1(const char *options);
/* Checks all that tests/format/write put into it, by consuming it. */
void expect_all_of_format_1(const fx_store *store);

#endif
