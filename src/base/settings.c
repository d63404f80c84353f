#include "base/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/os.h"

static Settings current;

bool next_list_item(const char **list, char *item, size_t size) {
    *list += strspn(*list, ", \t\r\n");
    if (!**list) return false;
    size_t length = 0;
    for (; **list && **list != ','; ++*list)
        if (!isspace((u8) * *list) && length + 1 < size) item[length++] = (char)tolower((u8) * *list);
    item[length] = 0;
    return true;
}

static const char *read_text(const char *name) {
    const char *value = getenv(name);
    return value && value[strspn(value, " \t\r\n")] ? strdup(value) : nullptr;
}

// Sets a flag for each word of the variable that is among the comma-separated choices.
static void read_flags(const char *name, const char *choices, bool *flags) {
    const char *list = getenv(name);
    char word[64], choice[64];
    while (list && next_list_item(&list, word, sizeof word)) {
        const char *rest = choices;
        bool found = false;
        for (size_t i = 0; next_list_item(&rest, choice, sizeof choice); i++)
            if (!strcmp(word, choice)) found = flags[i] = true;
        if (!found) log_line(LOG_WARNING, "ignoring '%s' in %s; the choices are %s", word, name, choices);
    }
}

static const char FEATURES[] = "fusion, repack, replay, matrix, subgroups, takeover";

static void log_settings() {
    char disabled[sizeof FEATURES] = "", name[16];
    const char *rest = FEATURES;
    for (size_t i = 0, used = 0; next_list_item(&rest, name, sizeof name); i++)
        if (current.disabled[i]) used += (size_t)sprintf(disabled + used, "%s%s", used ? "," : "", name);
    log_line(LOG_INFO, "version " KILN_VERSION "; devices: %s; cache: %s; trace: %s; log: %s; disabled: %s",
             current.devices ? current.devices : "every GPU", current.cache ? current.cache : "none",
             current.trace ? current.trace : "none", log_wants(LOG_DEBUG) ? "debug" : "info",
             *disabled ? disabled : "nothing");
}

static void read_settings() {
    enum { DEBUG, INFO, ON, TRUE, YES, ONE, WORDS = 10 };
    bool words[WORDS] = {false};
    read_flags("GGML_KILN_LOG", "debug, info, on, true, yes, 1, off, false, no, 0", words);
    if (words[INFO] || words[ON] || words[TRUE] || words[YES] || words[ONE]) log_set_level(LOG_INFO);
    if (words[DEBUG]) log_set_level(LOG_DEBUG);
    read_flags("GGML_KILN_DISABLE", FEATURES, current.disabled);
    read_flags("GGML_KILN_TEST", "repack, matrix, trial, no-trial, width-8, width-16, width-64", current.tests);
    current.devices = read_text("GGML_KILN_DEVICES");
    current.cache = read_text("GGML_KILN_CACHE");
    current.trace = read_text("GGML_KILN_TRACE");
    if (!current.cache) current.cache = os_user_cache_folder("ggml-kiln");
    log_settings();
}

const Settings *settings() {
    static Once once = ONCE_INITIALIZER;
    os_once(&once, read_settings);
    return &current;
}
