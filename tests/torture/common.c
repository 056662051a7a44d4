/* What the clients of a fault run share. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "torture/torture.h"

enum { MOST_BODY_BYTES = 40000 };

static char ledger_name[100], ledger_insert[200];

int64_t setting(const char *name, int64_t fallback)
{
    const char *text = getenv(fx_format("TORTURE_%s", name));
    if (text == NULL)
        return fallback;
    char *end = NULL;
    int64_t value = strtoll(text, &end, 10);
    if (end == text || *end != '\0' || value < 0)
        RM_ABORT("'%s' is not a count, which %s must be", text, name);
    return value;
}

bool plant(const char *bug)
{
    const char *planted = getenv("TORTURE_PLANT");
    if (planted == NULL || strcmp(planted, bug) != 0)
        return false;
    history_add("note planted");
    return true;
}

int64_t draw(uint64_t *state, int64_t limit)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(*state >> 33) % limit;
}

uint64_t chance_of(int64_t stream)
{
    return (uint64_t)(setting("SEED", 1) << 24 ^ stream) * 0x9E3779B97F4A7C15U;
}

int64_t wall_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

const char *history_path(void)
{
    const char *path = getenv("TORTURE_HISTORY");
    return path != NULL ? path : "history";
}

void history_add(const char *format, ...)
{
    char line[200];
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(line, sizeof line - 1, format, arguments);
    va_end(arguments);
    line[size++] = '\n';
    int file = open(history_path(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    RM_EXPECT(file >= 0 && write(file, line, (size_t)size) == size && close(file) == 0);
}

/* Mostly short; now and then long enough to take the library's other path for bodies. */
static size_t make_body(int64_t stream, int64_t number, unsigned char *out)
{
    uint64_t state = (uint64_t)(stream << 32 | number);
    size_t size = (size_t)draw(&state, number % 50 == 0 ? MOST_BODY_BYTES : 400);
    for (size_t i = 0; i < size; i++)
        out[i] = (unsigned char)draw(&state, 256);
    return size;
}

rm_message *parcel_new(int64_t stream, int64_t number)
{
    unsigned char body[MOST_BODY_BYTES];
    char group[24];
    rm_message *message = NULL;
    snprintf(group, sizeof group, "%" PRId64, stream);
    RM_EXPECT_OK(rm_message_new_bytes(body, make_body(stream, number, body), &message));
    RM_EXPECT_OK(rm_message_set_string_property(message, "JMSXGroupID", group));
    RM_EXPECT_OK(rm_message_set_long_property(message, "number", number));
    return message;
}

int64_t parcel_delay_ms(int64_t number)
{
    return 1 + number * 37 % 300;
}

static bool is_whole(const rm_message *message, int64_t stream, int64_t number)
{
    unsigned char expected[MOST_BODY_BYTES];
    const void *body = NULL;
    size_t size = 0;
    RM_EXPECT_OK(rm_message_get_bytes(message, &body, &size));
    return size == make_body(stream, number, expected) && (size == 0 || memcmp(body, expected, size) == 0);
}

/* One that was sent by SQL has no properties, and names itself in its text. */
static void identify(const rm_message *message, int64_t *out_stream, int64_t *out_number)
{
    rm_body_type type = RM_BODY_BYTES;
    RM_EXPECT_OK(rm_message_get_body_type(message, &type));
    if (type == RM_BODY_TEXT) {
        const char *text = NULL;
        char *rest = NULL;
        RM_EXPECT_OK(rm_message_get_text(message, &text));
        *out_stream = strtoll(text, &rest, 10);
        *out_number = strtoll(rest, NULL, 10);
        return;
    }
    RM_EXPECT_OK(rm_message_get_long_property(message, "JMSXGroupID", out_stream));
    RM_EXPECT_OK(rm_message_get_long_property(message, "number", out_number));
    if (!is_whole(message, *out_stream, *out_number))
        *out_number = -*out_number;
}

rm_status ledger_add(rm_session *session, SQLHDBC own_handle, const char *place, const rm_message *message)
{
    enum { STREAM, NUMBER, SENT_AT, AGE, VALUES, ROUNDING_MS = 5 };
    int64_t values[VALUES];
    identify(message, &values[STREAM], &values[NUMBER]);
    RM_EXPECT_OK(rm_message_get_timestamp(message, &values[SENT_AT]));
    values[AGE] = wall_ms() - values[SENT_AT];
    if (strcmp(place, "delayed") == 0 && values[AGE] + ROUNDING_MS < parcel_delay_ms(values[NUMBER]))
        RM_ABORT("message %" PRId64 " has come early, after %" PRId64 " ms", values[NUMBER], values[AGE]);

    SQLHSTMT insert = NULL;
    rm_status status = own_handle != NULL ? RM_OK : rm_session_prepare(session, ledger_insert, &insert);
    if (status != RM_OK)
        return status;
    if (own_handle != NULL)
        SQLAllocHandle(SQL_HANDLE_STMT, own_handle, &insert);
    SQLBindParameter(insert, 1, SQL_PARAM_INPUT, SQL_C_CHAR, SQL_VARCHAR, 20, 0, (char *)place, 0, NULL);
    for (int i = 0; i < VALUES; i++)
        SQLBindParameter(insert, (SQLUSMALLINT)(i + 2), SQL_PARAM_INPUT, SQL_C_SBIGINT, SQL_BIGINT, 0, 0,
                         &values[i], 0, NULL);
    bool inserted = SQL_SUCCEEDED(
        own_handle != NULL ? SQLExecDirect(insert, (SQLCHAR *)ledger_insert, SQL_NTS) : SQLExecute(insert));
    if (own_handle != NULL)
        SQLFreeHandle(SQL_HANDLE_STMT, insert);
    return inserted ? RM_OK : rm_fail(RM_FAILED, "the ledger refused a row");
}

rm_status raise_isolation(rm_session *session, const char *level)
{
    char sql[80];
    SQLHDBC lent = NULL;
    SQLHSTMT statement = NULL;
    rm_status status = fx_on("postgresql") ? rm_session_odbc(session, &lent) : RM_OK;
    if (lent == NULL || status != RM_OK)
        return status;
    snprintf(sql, sizeof sql, "SET TRANSACTION ISOLATION LEVEL %s", level);
    SQLAllocHandle(SQL_HANDLE_STMT, lent, &statement);
    SQLRETURN result = SQLExecDirect(statement, (SQLCHAR *)sql, SQL_NTS);
    SQLFreeHandle(SQL_HANDLE_STMT, statement);
    return SQL_SUCCEEDED(result) ? RM_OK : rm_fail(RM_FAILED, "the isolation could not be set");
}

const char *client_ledger(void)
{
    return ledger_name;
}

bool worked(rm_status status)
{
    if (status != RM_OK && status != RM_NO_MESSAGE && status != RM_FAILED && status != RM_ROLLED_BACK &&
        status != RM_IN_DOUBT && status != RM_UNAVAILABLE && status != RM_TIMEOUT &&
        status != RM_QUEUE_FULL && status != RM_INHIBITED)
        RM_ABORT("no fault explains %s", rm_status_name(status));
    return status == RM_OK;
}

static void on_trouble(rm_status status, const char *text, void *unused)
{
    (void)unused;
    worked(rm_fail(status, "%s", text));
}

rm_connection *client_connect(const char *argument, int64_t *out_number)
{
    char *ledger = NULL;
    *out_number = strtoll(argument, &ledger, 10);
    const char *url = strchr(++ledger, ' ') + 1;
    snprintf(ledger_name, sizeof ledger_name, "%.*s", (int)(url - ledger - 1), ledger);
    snprintf(ledger_insert, sizeof ledger_insert,
             "INSERT INTO %s (place, stream, number, sent_at, age_ms) VALUES (?, ?, ?, ?, ?)", ledger_name);
    rm_connection *connection = NULL;
    PERSIST(rm_connection_open(url, &connection));
    RM_EXPECT_OK(rm_connection_set_exception_listener(connection, on_trouble, NULL));
    RM_EXPECT_OK(rm_connection_start(connection));
    return connection;
}
