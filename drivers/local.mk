libcore_la_SOURCES += \
	%D%/simple_write.c \
	%D%/simple_write.h \
	%D%/hirdb/deploy.c \
	%D%/hirdb/deploy.h \
	%D%/hirdb/hirdb.c \
	%D%/hirdb/hirdb.h \
	%D%/hirdb/restate.c \
	%D%/mysql/bell.c \
	%D%/mysql/branches.c \
	%D%/mysql/cluster.c \
	%D%/mysql/connect.c \
	%D%/mysql/deploy.c \
	%D%/mysql/deploy.h \
	%D%/mysql/errors.c \
	%D%/mysql/errors.h \
	%D%/mysql/mysql_driver.c \
	%D%/mysql/mysql_driver.h \
	%D%/mysql/restate.c \
	%D%/mysql/write.c \
	%D%/postgresql/arrays.h \
	%D%/postgresql/bare_write.c \
	%D%/postgresql/bell.c \
	%D%/postgresql/branches.c \
	%D%/postgresql/connect.c \
	%D%/postgresql/deploy.c \
	%D%/postgresql/deploy.h \
	%D%/postgresql/errors.c \
	%D%/postgresql/errors.h \
	%D%/postgresql/login.c \
	%D%/postgresql/login.h \
	%D%/postgresql/postgresql.c \
	%D%/postgresql/postgresql.h \
	%D%/postgresql/routines.c \
	%D%/sqlite/native.c \
	%D%/sqlite/connect.c \
	%D%/sqlite/deploy.c \
	%D%/sqlite/deploy.h \
	%D%/sqlite/descriptors.c \
	%D%/sqlite/files.h \
	%D%/sqlite/log_locks.c \
	%D%/sqlite/reserve.c \
	%D%/sqlite/vfs.c \
	%D%/sqlite/memory.c \
	%D%/sqlite/side_file.c \
	%D%/sqlite/sqlite.c \
	%D%/sqlite/sqlite.h \
	%D%/tls.h

# The list of drivers.
if WITH_STAND_IN
libcore_la_SOURCES += tests/plain/stand_in.c
else
libcore_la_SOURCES += %D%/drivers.c
endif
