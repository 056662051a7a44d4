/** @file
 *  Creating, migrating, repairing and removing the library's tables. */
#ifndef RM_SCHEMA_H
#define RM_SCHEMA_H

#include <rm/connection.h>

RM_BEGIN_DECLS

/** Creates whatever is missing of the schema at @p url, and migrates an older format. Safe to repeat, and
 * from many processes at once. The options' logger is told of the progress. */
RM_API rm_status rm_schema_deploy(const char *url, const rm_connection_options *options);
/** Also grants what the whole API needs to one role, and reading to another. Either may be NULL. On MySQL a
 *  role may be `user@host`. RM_UNSUPPORTED for a role on SQLite. */
RM_API rm_status rm_schema_deploy_for(const char *url, const rm_connection_options *options,
                                      const char *application_role, const char *monitor_role);

/** The SQL that rm_schema_deploy_for() runs, for a DBA. For PostgreSQL and MySQL it suits a store in any
 * state, and only an `odbc:` URL is connected to. Release @p out with free(). */
RM_API rm_status rm_schema_get_sql(const char *url, const char *application_role, const char *monitor_role,
                                   char **out);

/** After a restore: makes the other tables agree with the messages, and tells @p logger, unless NULL, of each
 * fault that it has mended. It reads every message's row, and is safe while the store is in use. */
RM_API rm_status rm_schema_repair(rm_connection *connection, rm_logger logger, void *context);

/** Drops the store's tables, views and routines. RM_ILLEGAL_STATE if it holds messages, unless @p
 * with_messages. */
RM_API rm_status rm_schema_remove(const char *url, const rm_connection_options *options, bool with_messages);

RM_END_DECLS

#endif
