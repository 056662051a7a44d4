#include "postgresql/errors.h"

#include <string.h>

static bool is_one_of(const char *sqlstate, const char *prefixes)
{
    for (size_t size; *prefixes != '\0'; prefixes += size + (prefixes[size] == ' ')) {
        size = strcspn(prefixes, " ");
        if (strncmp(sqlstate, prefixes, size) == 0)
            return true;
    }
    return false;
}

rm_status rmi_postgresql_classify(const char *sqlstate, long native, const char *text)
{
    (void)native;
    /* Every failure to connect has one state, so only the text tells them apart. */
    if (strcmp(sqlstate, "08001") == 0) {
        if (strstr(text, "authentication failed") || strstr(text, "no password") ||
            strstr(text, "pg_hba.conf") || strstr(text, "permission denied"))
            return RM_DENIED;
        if (strstr(text, "does not exist") || strstr(text, "certificate") ||
            strstr(text, "does not support SSL"))
            return RM_BAD_SETUP;
    }
    /* While it prepares a statement, the driver passes libpq's own failures on with no state. */
    if (strcmp(sqlstate, "HY000") == 0 &&
        (strstr(text, "connection") || strstr(text, "server") || strstr(text, "SSL")))
        return RM_UNAVAILABLE;
    /* A commit that stopped waiting for its standby reports success, and only warns. */
    if (strstr(text, "wait for synchronous replication") != NULL)
        return RM_UNAVAILABLE;
    static const struct {
        const char *prefixes;
        rm_status status;
    } classes[] = {{"08 57P 25006 25P03 53300", RM_UNAVAILABLE},
                   {"40001 40P01 25P02", RM_ROLLED_BACK},
                   {"55P03 57014", RM_TIMEOUT},
                   {"23505", RM_EXISTS},
                   {"42P01 3F000 42883", RM_BAD_SETUP},
                   {"28 42501", RM_DENIED},
                   {"53100", RM_DISK_FULL},
                   {"42704", RM_NOT_FOUND},
                   {"RM001", RMI_CLAIM_LOST}};
    for (size_t i = 0; i < sizeof classes / sizeof *classes; i++)
        if (is_one_of(sqlstate, classes[i].prefixes))
            return classes[i].status;
    return RM_DATABASE_ERROR;
}
