/* What a DBA does to the test's server. */
#ifndef TESTS_SERVER_COMMON_H
#define TESTS_SERVER_COMMON_H

#include "support/shorthand.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* PostgreSQL or MySQL, through its own driver. */
bool is_on_real_server(void);
/* The same, with no pooler in between. */
bool has_own_sessions(void);

/* Has the runner restart the server after the test, even a failed one, which undoes what follows and any SET
 * GLOBAL. */
void restart_afterwards(void);
/* With more lines of configuration. */
void restart_with(const char *options);
/* The same for PostgreSQL, without a restart. It returns once the superuser's session has the setting. */
void reload_with(const char *name, const char *value);
/* The line that has PostgreSQL speak Japanese from its next start. */
const char *in_japanese(void);

/* Creates an account that may use the default store, with the usual password. */
const char *new_account(void);
/* The default store's URL with another @p login, such as "user:password". */
const char *url_as(const char *login);
rm_status try_open(const char *url);

/* A query for the ids of an account's sessions. */
const char *sessions_of(const char *user);
/* These take such a query. A session may end meanwhile. */
int64_t count_sessions(const char *ids);
void cancel_statements(const char *ids);
void end_sessions(const char *ids);

#endif
