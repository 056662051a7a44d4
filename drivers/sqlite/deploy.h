#ifndef RMI_SQLITE_DEPLOY_H
#define RMI_SQLITE_DEPLOY_H

#include "store/deployment.h"

extern const rmi_deployment rmi_sqlite_deployment;

#endif
