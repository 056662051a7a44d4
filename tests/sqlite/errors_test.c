/* SQLite's errors are known by their codes, whatever their text says. */
#include "own.h"

static rm_status execute(rm_session *session, const char *sql)
{
    SQLHSTMT statement = NULL;
    rm_status status = rm_session_prepare(session, sql, &statement);
    return status == RM_OK ? rm_session_execute(session, statement) : status;
}

RM_TEST(words_in_an_error_do_not_choose_its_status)
{
    RM_ONLY_IF(fx_on("sqlite"));
    fx_use_own_store();
    fx_sql(NULL,
           "CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT UNIQUE, n CONSTRAINT UNIQUE_n CHECK (n > 0))");
    fx_sql(NULL, "INSERT INTO t VALUES (1, 'one', 1)");
    rm_session *session = fx_session(RM_TRANSACTED);
    RM_EXPECT_STATUS(execute(session, "INSERT INTO t VALUES (1, 'two', 1)"), RM_EXISTS);
    RM_EXPECT_STATUS(execute(session, "INSERT INTO t VALUES (2, 'one', 1)"), RM_EXISTS);
    RM_EXPECT_ERROR(execute(session, "INSERT INTO t VALUES (2, 'two', 0)"), RM_DATABASE_ERROR, "UNIQUE");
    RM_EXPECT_ERROR(execute(session, "SELECT t.[no such table] FROM t"), RM_DATABASE_ERROR, "no such table");
}

RM_TEST(a_missing_table_of_the_stores_is_a_fault_of_the_set_up)
{
    RM_ONLY_IF(fx_on("sqlite"));
    fx_use_own_store();
    rm_sender *sender = fx_sender(fx_session(RM_AUTO_ACKNOWLEDGE), fx_queue());
    fx_sql(NULL, "DROP TABLE rm_message");
    RM_EXPECT_ERROR(try_send(sender, "nowhere to go"), RM_BAD_SETUP, "rm_message");
}
