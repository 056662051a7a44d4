#include "mysql/errors.h"

#include <string.h>

/* By the server's number, since the two connectors disagree on SQLSTATEs. */
rm_status rmi_mysql_classify(const char *sqlstate, long native, const char *text)
{
    switch (native) {
    case 1213: /* deadlock */
    case 1020: /* changed since the snapshot */
    case 1402: /* branch rolled back */
    case 1614:
        return RM_ROLLED_BACK;
    case 1205:
        return RM_TIMEOUT;
    case 1062:
    case 1440: /* duplicate xid */
        return RM_EXISTS;
    case 1397: /* unknown xid */
        return RM_NOT_FOUND;
    case 1146: /* no such table */
    case 1049: /* no such database */
    case 1046:
    case 1305: /* no such routine or savepoint */
        return RM_BAD_SETUP;
    case 1044:
    case 1045:
    case 1142:
    case 1143:
    case 1227:
    case 1370:
    case 1698:
        return RM_DENIED;
    case 1114:
    case 1021:
        return RM_DISK_FULL;
    case 1153:
    case 2020:
        return RM_TOO_LARGE;
    case 1644: /* signalled by a routine */
        return strstr(text, "claim lost")      ? RMI_CLAIM_LOST
               : strstr(text, "queue changed") ? RMI_STALE
                                               : RM_DATABASE_ERROR;
    case 2026: /* TLS, which is also how a lost connection shows under it */
        return strstr(text, "certificate") != NULL || strstr(text, "SSL is required") != NULL ||
                       strstr(text, "alidation") != NULL
                   ? RM_BAD_SETUP
                   : RM_UNAVAILABLE;
    case 1040: /* too many connections */
    case 1047: /* a cluster's node is not ready */
    case 1053: /* shutting down */
    case 1290: /* read-only */
    case 1836:
    case 1927: /* killed */
    case 2002:
    case 2003:
    case 2005:
    case 2006:
    case 2013:
    case 2055:
    case 4031: /* idle for too long */
        return RM_UNAVAILABLE;
    default:
        return strncmp(sqlstate, "08", 2) == 0 ? RM_UNAVAILABLE : RM_DATABASE_ERROR;
    }
}
