// What libggml-kiln-faulty.so has besides the plug-in: a way to fail any call to a driver, or any host allocation.
#pragma once

typedef enum FaultKind {
    FAULT_ONCE,    // One call fails.
    FAULT_ONWARDS, // It and all later ones do.
    FAULT_SILENT,  // From then on the device drops its work without a word, and only waiting for it fails.
    FAULT_HOST,    // One allocation of host memory fails.
    FAULT_KINDS,
} FaultKind;

typedef struct Injector {
    // Makes every device as new, and fails the call that comes after `calls` others. Nothing may be allocated.
    void (*arm)(FaultKind kind, long calls);
    // Returns the name of the first call that failed, or nullptr if there were too few calls.
    const char *(*disarm)();
    // The memories, queues, events and recordings that the drivers have given out and not got back.
    long (*live_objects)();
} Injector;

#define INJECTOR_SYMBOL "kiln_injector"
