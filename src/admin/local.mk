# The admin API, in all three layers.
libcore_la_SOURCES += \
	%D%/admin.c \
	%D%/attributes.c \
	%D%/attributes.h \
	%D%/define.c \
	%D%/define.h \
	%D%/doctor.c \
	%D%/export.c \
	%D%/fields.c \
	%D%/fields.h \
	%D%/format.h \
	%D%/import.c \
	%D%/links.c \
	%D%/links.h \
	%D%/schema.c \
	src/store/repair.c \
	src/store/repair.h \
	src/store/repair_queue.c \
	src/store/admin.h \
	src/store/admin_claims.c \
	src/store/admin_keys.c \
	src/store/admin_load.c \
	src/store/admin_messages.c \
	src/store/admin_scan.c \
	src/store/admin_scan.h \
	src/store/admin_state.c \
	src/store/admin_sweep.c \
	src/store/admin_unload.c \
	src/store/admin_upkeep.c \
	src/store/admin_upkeep.h \
	drivers/check_up.c \
	drivers/check_up.h \
	drivers/mysql/check_up.c \
	drivers/postgresql/check_up.c \
	drivers/sqlite/check_up.c
