/* The application's own statements, when they fail. */
#include "server/common.h"

static int64_t fetch_number(SQLHSTMT statement)
{
    int64_t number = 0;
    SQLLEN size;
    RM_EXPECT(SQL_SUCCEEDED(SQLFetch(statement)));
    RM_EXPECT(SQL_SUCCEEDED(SQLGetData(statement, 1, SQL_C_SBIGINT, &number, 0, &size)));
    return number;
}

RM_TEST(a_query_that_timed_out_on_a_lock_runs_again)
{
    RM_ONLY_IF(is_on_real_server());
    const char *table = fx_table(),
               *query = fx_format("SELECT amount FROM %s WHERE id > 0 FOR UPDATE", table);
    fx_sql(NULL, "INSERT INTO %s VALUES (1, 'a', 7)", table);
    rm_session *session = session_on(fx_connect(fx_url_with(fx_url(), "lock_timeout=100ms")), RM_TRANSACTED);
    SQLHDBC holder = fx_odbc();
    SQLHSTMT statement = NULL;
    for (int by_library = 0; by_library < 2; by_library++) {
        fx_sql(holder, "UPDATE %s SET text = 'held'", table);
        RM_EXPECT_OK(rm_session_prepare(session, query, &statement));
        if (by_library)
            RM_EXPECT_STATUS(rm_session_execute(session, statement), RM_TIMEOUT);
        else
            RM_EXPECT_INT(SQLExecute(statement), SQL_ERROR);
        end_transaction(holder, SQL_ROLLBACK);
        /* On MySQL the transaction goes on, so the same handle may be tried again. */
        if (!by_library || !fx_on("mysql")) {
            RM_EXPECT_OK(rm_session_rollback(session));
            RM_EXPECT_OK(rm_session_prepare(session, query, &statement));
        }
        RM_EXPECT_OK(rm_session_execute(session, statement));
        RM_EXPECT_INT(fetch_number(statement), 7);
        RM_EXPECT_OK(rm_session_commit(session));
    }
}
