/* SQLite connections that a program opens by itself. */
#ifndef TESTS_SQLITE_OWN_H
#define TESTS_SQLITE_OWN_H

#include <sqlite3.h>

#include "store/common.h"

typedef struct own_sqlite {
    void *library;
    sqlite3 *connection;
} own_sqlite;

#define OWN_CALL(own, name, ...) ((__typeof__(name) *)own_function((own), #name))(__VA_ARGS__)
void (*own_function(own_sqlite own, const char *name))(void);

/* Both open the default store's file: with the library that the ODBC driver uses, and with a copy of it. */
own_sqlite open_with_shared_sqlite(void);
own_sqlite open_with_second_sqlite(void);
/* Gives SQLite's result code. */
int own_try(own_sqlite own, const char *sql);
void own_run(own_sqlite own, const char *sql);
void own_close(own_sqlite own);

/* Creates a queue that takes sends by SQL, and gives the statement that sends @p body, an SQL expression. */
const char *shared_queue(void);
const char *sql_send(const char *queue, const char *body);
/* As another process sees it. */
void expect_depth_elsewhere(const char *queue, int depth);

#endif
