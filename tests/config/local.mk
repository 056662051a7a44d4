check_PROGRAMS += %D%/run
tests_config_run_LDADD = $(TEST_LIBS)
tests_config_run_SOURCES = \
	%D%/connect_test.c \
	%D%/ini_test.c \
	%D%/libpq_test.c \
	%D%/load.c %D%/load.h \
	%D%/settings_test.c \
	%D%/url_test.c
