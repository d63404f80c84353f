// Each takes the arguments after its name, and returns the exit status.
#pragma once

#define EXIT_USAGE 2

int command_devices(int count, char **arguments);
int command_run(int count, char **arguments);

// Prints the help, or with a complaint that and a hint. Returns the exit status.
int usage(const char *complaint, const char *argument);
