libcore_la_SOURCES += \
	%D%/forward.c \
	%D%/link.c \
	%D%/names.h \
	%D%/resolve.c \
	%D%/site.c
