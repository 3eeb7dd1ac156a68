#pragma once

// Loading a saved model on the servers, for trainers that need not see its files.

#include "runtime/job/job_variables.h"
#include "runtime/saving/state_file.h"

namespace fleet::runtime {

/// Loads a server's own parts of the job's variables. The first server also keeps the variables
/// that trainers hold, such as batch norm's statistics, until they ask for them.
void loadOnServer(const SavedFiles &files, const plan::Holdings &holdings, int server, Scope scope);

/// Lets the first server answer takeLoadedOnServer(), whether or not it has loaded anything.
void offerLoadedVariables(const plan::Holdings &holdings, Scope scope);

/// Gives a trainer's variables the values that the first server keeps for them. Returns whether
/// that server has loaded a model.
bool takeLoadedOnServer(JobVariables &variables, const plan::Holdings &holdings, Scope scope);

}  // namespace fleet::runtime
