/* Two-phase commit, with the server's XA statements. */
#include <string.h>

#include "base/error.h"
#include "mysql/errors.h"
#include "mysql/mysql_driver.h"

static void add_hex(rmi_buffer *text, const unsigned char *data, size_t size)
{
    rmi_buffer_add_text(text, "X'");
    for (size_t i = 0; i < size; i++)
        rmi_buffer_printf(text, "%02x", data[i]);
    rmi_buffer_add_text(text, "',");
}

static rm_status command(rmi_link *link, const char *verb, const rmi_xid *xid, const char *ending)
{
    rmi_buffer sql = {0};
    rmi_buffer_printf(&sql, "XA %s ", verb);
    add_hex(&sql, xid->data, xid->global_size);
    add_hex(&sql, xid->data + xid->global_size, xid->branch_size);
    rmi_buffer_printf(&sql, "%u%s", (unsigned)xid->format, ending);
    rm_status status = sql.failed ? rmi_no_memory() : rmi_command(link, sql.data);
    rmi_buffer_free(&sql);
    return status;
}

rm_status rmi_mysql_branch_start(rmi_link *link, const rmi_xid *xid)
{
    return command(link, "START", xid, "");
}

static rm_status prepare(rmi_database *database, rmi_link *link, const rmi_xid *xid)
{
    (void)database;
    RMI_TRY(command(link, "END", xid, ""));
    return command(link, "PREPARE", xid, "");
}

static rm_status end(rmi_database *database, rmi_link *link, const rmi_xid *xid, bool commit)
{
    (void)database;
    /* After a deadlock it has ended already. */
    rm_status status = command(link, "END", xid, "");
    if (commit && status == RM_OK)
        status = command(link, "COMMIT", xid, " ONE PHASE");
    if (commit && status == RM_OK)
        return RM_OK;
    rmi_error failure;
    rmi_error_save(&failure, status);
    rm_status undone = command(link, "ROLLBACK", xid, "");
    link->broken |= undone != RM_OK;
    return commit ? rmi_error_restore(&failure) : undone;
}

static rm_status list(rmi_database *database, rmi_link *link, rmi_buffer *out)
{
    (void)database;
    const rmi_mysql_session *session = link->driver_state;
    /* MariaDB's connector crashes after the bare statement. */
    rmi_query_once(link, session->is_mariadb ? "BEGIN NOT ATOMIC XA RECOVER; END" : "XA RECOVER");
    while (rmi_next(link)) {
        rmi_xid xid = {.format = (int32_t)rmi_read_int(link)};
        xid.global_size = (size_t)rmi_read_int(link);
        xid.branch_size = (size_t)rmi_read_int(link);
        if (xid.global_size + xid.branch_size <= sizeof xid.data &&
            rmi_read_bytes(link, xid.data, xid.global_size + xid.branch_size))
            rmi_buffer_add(out, &xid, sizeof xid);
    }
    rm_status status = rmi_finish(link);
    /* All that MySQL says of a missing privilege. */
    if (status == RM_DATABASE_ERROR && link->last_code == RMI_MYSQL_XA_ERROR)
        return rmi_wrap(RM_DENIED, "XA needs the privilege XA_RECOVER_ADMIN");
    return status;
}

static rm_status is_prepared(rmi_link *link, const rmi_xid *xid, bool *out)
{
    rmi_buffer xids = {0};
    rm_status status = list(NULL, link, &xids);
    const rmi_xid *listed = (const void *)xids.data;
    *out = false;
    for (size_t i = 0; i < xids.size / sizeof *xid; i++)
        *out |= listed[i].format == xid->format && listed[i].global_size == xid->global_size &&
                listed[i].branch_size == xid->branch_size &&
                memcmp(listed[i].data, xid->data, xid->global_size + xid->branch_size) == 0;
    if (status == RM_OK)
        status = rmi_buffer_check(&xids);
    rmi_buffer_free(&xids);
    return status;
}

static rm_status decide(rmi_database *database, rmi_link *link, const rmi_xid *xid, bool commit)
{
    /* A branch whose session is still open, perhaps only for a moment, is "unknown" as a finished one is. */
    for (rmi_time deadline = rmi_deadline(database->config->lock_timeout_ms); rmi_now() < deadline;
         rmi_sleep_until(rmi_now() + 20 * RMI_MS)) {
        rm_status status = command(link, commit ? "COMMIT" : "ROLLBACK", xid, "");
        /* A detached branch that wrote nothing reports a rollback, which makes no difference to it. */
        if (status != RM_NOT_FOUND)
            return status == RM_ROLLED_BACK ? RM_OK : status;
        bool prepared;
        RMI_TRY(is_prepared(link, xid, &prepared));
        if (!prepared)
            return RM_NOT_FOUND;
    }
    return rmi_fail(RM_TIMEOUT, "%s: the branch still belongs to the connection that prepared it",
                    database->config->display);
}

const rmi_branch_driver rmi_mysql_branches = {
    .prepare = prepare, .end = end, .decide = decide, .decides_on_own_link = true, .list = list};
