# libFuzzer targets, which scripts/fuzz builds with clang. Each line of NAME.seeds is an input, with printf's escapes.
EXTRA_DIST += \
	%D%/fuzz.h \
	%D%/json.c %D%/json.seeds \
	%D%/selector.c %D%/selector.seeds \
	%D%/stored.c %D%/stored.seeds
EXTRA_DIST += %D%/connection.c %D%/connection.seeds %D%/http.c %D%/http.seeds
EXTRA_DIST += %D%/mime.c %D%/mime.seeds %D%/soap.c %D%/soap.seeds
EXTRA_DIST += %D%/url.c %D%/url.seeds
