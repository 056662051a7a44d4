/** @file
 *  The application's own SQL, in the same transaction as its messages. */
#ifndef RM_ODBC_H
#define RM_ODBC_H

#include <rm/session.h>
#include <sql.h>
#include <sqlext.h>

RM_BEGIN_DECLS

/** Begins the transaction in the database and lends its handle until the commit or rollback. Do not
 *  call SQLEndTran() on it, and free your own statements before the transaction ends. Savepoints cover sends
 * and receives too, at the price of a statement for each that follows this call. */
RM_API rm_status rm_session_odbc(rm_session *session, SQLHDBC *out);

/** As rm_session_odbc(), but lends a statement that stays prepared across transactions. Bind its
 *  parameters each time, and never free it. */
RM_API rm_status rm_session_prepare(rm_session *session, const char *sql, SQLHSTMT *out);

/** SQLExecute() for a statement of this transaction, with the database's words in rm_last_error(). One that
 *  matches no row is RM_OK, and a duplicate key is RM_EXISTS. After a failure, roll back. */
RM_API rm_status rm_session_execute(rm_session *session, SQLHSTMT statement);

/** Opens a session on the application's own handle, which must be in manual-commit mode and on the
 *  connection's database. Sends and acknowledgements are written at once, and SQLEndTran() decides
 *  them. The handle keeps its settings and its last generated id, and must outlive the session. */
RM_API rm_status rm_session_open_odbc(rm_connection *connection, SQLHDBC handle, rm_session **out);

RM_END_DECLS

#endif
