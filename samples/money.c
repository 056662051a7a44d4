/* Moves money between accounts, driven by messages. Kill it at any moment and start it again: each transfer
 * is applied exactly once, because its message, its SQL and its receipt commit together.
 *
 *     export RM_URL=sqlite:bank.db
 *     money setup; money order 1 1000; money work; money audit */
#include <inttypes.h>
#include <rm/odbc.h>
#include <rm/rm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ACCOUNTS 10
#define OPENING_BALANCE 1000000

#define TRY(call)                 \
    do {                          \
        rm_status tried = (call); \
        if (tried != RM_OK)       \
            return tried;         \
    } while (0)

/* Runs a statement in the session's transaction. @p out takes the first column of a query, or is NULL. */
static rm_status run_sql(rm_session *session, const char *sql, int64_t *values, int count, int64_t *out)
{
    SQLHSTMT statement = NULL;
    TRY(rm_session_prepare(session, sql, &statement));
    for (int i = 0; i < count; i++)
        SQLBindParameter(statement, i + 1, SQL_PARAM_INPUT, SQL_C_SBIGINT, SQL_BIGINT, 0, 0, &values[i], 0,
                         NULL);
    TRY(rm_session_execute(session, statement));
    if (out != NULL && !(SQL_SUCCEEDED(SQLFetch(statement)) &&
                         SQL_SUCCEEDED(SQLGetData(statement, 1, SQL_C_SBIGINT, out, 0, NULL))))
        return rm_fail(RM_FAILED, "no answer to %s", sql);
    return RM_OK;
}

static rm_status setup(rm_connection *connection, rm_session *session)
{
    rm_queue_options options = RM_QUEUE_OPTIONS_INIT;
    options.max_deliveries = 0; /* being killed is no fault of the transfer's */
    TRY(rm_queue_create(connection, "transfers", &options));
    TRY(rm_queue_create(connection, "receipts", NULL));
    TRY(run_sql(session, "CREATE TABLE account (id BIGINT PRIMARY KEY, balance BIGINT)", NULL, 0, NULL));
    /* No key, so that a transfer applied twice would show. */
    TRY(run_sql(session, "CREATE TABLE journal (id BIGINT, payer BIGINT, payee BIGINT, amount BIGINT)", NULL,
                0, NULL));
    /* MySQL ends a transaction by itself at CREATE TABLE, and this commit then says so. */
    rm_status status = rm_session_commit(session);
    if (status != RM_OK && status != RM_ROLLED_BACK)
        return status;
    for (int64_t id = 0; id < ACCOUNTS; id++)
        TRY(run_sql(session, "INSERT INTO account VALUES (?, ?)", (int64_t[]){id, OPENING_BALANCE}, 2, NULL));
    return rm_session_commit(session);
}

static rm_status send_order(rm_sender *sender, rm_message *message, int64_t id)
{
    TRY(rm_message_set_long_property(message, "id", id));
    TRY(rm_message_set_long_property(message, "payer", id % ACCOUNTS));
    TRY(rm_message_set_long_property(message, "payee", id / 3 % ACCOUNTS));
    TRY(rm_message_set_long_property(message, "amount", id % 97 + 1));
    /* With a key, ordering a transfer again after a crash does nothing. */
    char key[32];
    snprintf(key, sizeof key, "%" PRId64, id);
    rm_send_options options = RM_SEND_OPTIONS_INIT;
    options.dedup_key = key;
    return rm_sender_send_with(sender, message, &options);
}

static rm_status order(rm_session *session, int64_t first, int64_t last)
{
    rm_sender *sender = NULL;
    rm_message *message = NULL;
    TRY(rm_sender_open(session, "transfers", &sender));
    TRY(rm_message_new(RM_BODY_NONE, &message));
    rm_status status = RM_OK;
    for (int64_t id = first; status == RM_OK && id <= last; id++) {
        status = send_order(sender, message, id);
        if (status == RM_OK && (id % 10 == 0 || id == last))
            status = rm_session_commit(session);
    }
    rm_message_free(message);
    return status;
}

static rm_status add_to_balance(rm_session *session, int64_t account, int64_t amount)
{
    return run_sql(session, "UPDATE account SET balance = balance + ? WHERE id = ?",
                   (int64_t[]){amount, account}, 2, NULL);
}

/* RM_OK commits the receive, the three statements and the receipt. Anything else undoes them all. */
static rm_status apply_transfer(rm_session *session, rm_message *message, void *context)
{
    (void)context;
    int64_t id = 0, payer = 0, payee = 0, amount = 0;
    if (rm_message_get_long_property(message, "id", &id) != RM_OK ||
        rm_message_get_long_property(message, "payer", &payer) != RM_OK ||
        rm_message_get_long_property(message, "payee", &payee) != RM_OK ||
        rm_message_get_long_property(message, "amount", &amount) != RM_OK)
        return rm_fail(RM_REJECT, "not a transfer: %s", rm_last_error());

    /* The lower account first, so that two transfers cannot deadlock. */
    TRY(add_to_balance(session, payer < payee ? payer : payee, payer < payee ? -amount : amount));
    TRY(add_to_balance(session, payer < payee ? payee : payer, payer < payee ? amount : -amount));
    TRY(run_sql(session, "INSERT INTO journal VALUES (?, ?, ?, ?)", (int64_t[]){id, payer, payee, amount}, 4,
                NULL));

    return rm_session_send(session, "receipts", message, NULL);
}

/* Works until no transfer is left. */
static rm_status work(rm_connection *connection)
{
    rm_handler_options options = RM_HANDLER_OPTIONS_INIT;
    options.concurrency = 4;
    rm_handler *handler = NULL;
    TRY(rm_handler_start(connection, "transfers", apply_transfer, NULL, &options, &handler));
    TRY(rm_connection_start(connection));
    puts("working");
    fflush(stdout);
    for (int64_t depth = 1; depth > 0;) {
        usleep(100 * 1000);
        TRY(rm_queue_get_depth(connection, "transfers", &depth));
    }
    return rm_handler_stop(handler, RM_WAIT_FOREVER);
}

static rm_status audit(rm_connection *connection, rm_session *session)
{
    int64_t applied = 0, distinct = 0, wrong = 0, receipts = 0;
    TRY(rm_queue_get_depth(connection, "receipts", &receipts));
    TRY(run_sql(session, "SELECT count(*) FROM journal", NULL, 0, &applied));
    TRY(run_sql(session, "SELECT count(DISTINCT id) FROM journal", NULL, 0, &distinct));
    TRY(run_sql(session,
                "SELECT count(*) FROM account a WHERE balance <> ?"
                " + (SELECT coalesce(sum(amount), 0) FROM journal WHERE payee = a.id)"
                " - (SELECT coalesce(sum(amount), 0) FROM journal WHERE payer = a.id)",
                (int64_t[]){OPENING_BALANCE}, 1, &wrong));
    printf("%" PRId64 " transfers applied, %" PRId64 " of them twice, %" PRId64 " receipts, %" PRId64
           " wrong balances\n",
           applied, applied - distinct, receipts, wrong);
    return RM_OK;
}

static rm_status run(rm_connection *connection, int argc, char **argv)
{
    rm_session *session = NULL;
    TRY(rm_session_open(connection, RM_TRANSACTED, &session));
    if (argc == 2 && strcmp(argv[1], "setup") == 0)
        return setup(connection, session);
    if (argc == 4 && strcmp(argv[1], "order") == 0)
        return order(session, strtoll(argv[2], NULL, 10), strtoll(argv[3], NULL, 10));
    if (argc == 2 && strcmp(argv[1], "work") == 0)
        return work(connection);
    if (argc == 2 && strcmp(argv[1], "audit") == 0)
        return audit(connection, session);
    return rm_fail(RM_INVALID, "usage: money setup | order FIRST LAST | work | audit");
}

int main(int argc, char **argv)
{
    rm_connection *connection = NULL;
    rm_status status = rm_connection_open(NULL, &connection);
    if (status == RM_OK)
        status = run(connection, argc, argv);
    if (status != RM_OK)
        fprintf(stderr, "money: %s\n", rm_last_error());
    rm_connection_free(connection);
    return status == RM_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
