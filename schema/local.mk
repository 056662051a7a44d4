# Each NAME.sql is built into the library as rmi_schema_NAME, and each migrations/NAME/N.sql as rmi_NAME_N.
EXTRA_DIST += %D%/hirdb.sql %D%/mysql.sql %D%/postgresql.sql %D%/sqlite.sql %D%/migrations
nodist_libcore_la_SOURCES += %D%/hirdb.sql.embed.c %D%/mysql.sql.embed.c \
	%D%/postgresql.sql.embed.c %D%/sqlite.sql.embed.c \
	%D%/migrations/hirdb/2.sql.embed.c %D%/migrations/mysql/2.sql.embed.c \
	%D%/migrations/postgresql/2.sql.embed.c %D%/migrations/sqlite/2.sql.embed.c
