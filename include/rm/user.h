/** @file
 *  The users of `rmd`: who may do what over HTTP. They are kept in the store, each with its token's hash. */
#ifndef RM_USER_H
#define RM_USER_H

#include <rm/status.h>

RM_BEGIN_DECLS

/** The kind of the records that hold users. */
#define RM_USER_RECORD_KIND "user"
#define RM_MAX_USER_NAME_BYTES 64
/** A token's SHA-256, in lower-case hex. */
#define RM_TOKEN_HASH_CHARS 64

typedef enum rm_action {
    RM_ACTION_SEND = 1,
    RM_ACTION_RECEIVE = 2, /**< and browse */
    RM_ACTION_MONITOR = 3, /**< read counts and states, but no message */
    RM_ACTION_ADMIN = 4
} rm_action;

typedef struct rm_user {
    size_t size;
    const char *name; /**< letters, digits and `._@-` */
    const char *token_hash;
    /** Queue names, ending with NULL; NULL for none. A last `*` matches any rest of a name. */
    const char *const *send, *const *receive;
    bool monitor;
    bool admin; /**< may do everything */
    /** During a rotation, the older token, which is valid too; else NULL. */
    const char *old_token_hash;
} rm_user;

#define RM_USER_INIT                                                \
    {                                                               \
        sizeof(rm_user), NULL, NULL, NULL, NULL, false, false, NULL \
    }

/** RM_EXISTS if the name is taken. */
RM_API rm_status rm_user_add(rm_connection *connection, const rm_user *user);
/** Replaces the permissions, and the tokens unless `token_hash` is NULL. */
RM_API rm_status rm_user_alter(rm_connection *connection, const rm_user *user);
/** Makes this the user's only token. */
RM_API rm_status rm_user_set_token(rm_connection *connection, const char *name, const char *token_hash);
/** Begins a rotation: the present token stays valid beside this one. RM_ILLEGAL_STATE if two are valid. */
RM_API rm_status rm_user_add_token(rm_connection *connection, const char *name, const char *token_hash);
/** Ends a rotation by revoking one of the two. RM_ILLEGAL_STATE unless the user has this one and another. */
RM_API rm_status rm_user_revoke_token(rm_connection *connection, const char *name, const char *token_hash);
/** Its tokens stop working. */
RM_API rm_status rm_user_remove(rm_connection *connection, const char *name);

/** Borrows @p user, and may call the library. Any status but RM_OK ends the listing and is returned. */
typedef rm_status (*rm_user_visitor)(const rm_user *user, void *context);

/** Visits the user called @p name, or with NULL every user in the byte order of their names. */
RM_API rm_status rm_user_list(rm_connection *connection, const char *name, rm_user_visitor visit,
                              void *context);

/** A NULL @p queue asks whether the action is allowed on any queue. */
RM_API bool rm_user_may(const rm_user *user, rm_action action, const char *queue);

RM_END_DECLS

#endif
