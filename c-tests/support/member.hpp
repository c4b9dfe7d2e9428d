// A cluster or a sequencer of one member, started by a script that prints its endpoints.
#pragma once

#include "check.h"

#include <csignal>
#include <filesystem>
#include <string>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

class Member {
public:
    explicit Member(const char *script) {
        const std::string directory = driver_directory() + std::string("-member");
        std::filesystem::create_directory(directory);
        int ends[2];
        CHECK_EQUAL(pipe(ends), 0);
        process_ = fork();
        if (process_ == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            dup2(ends[1], STDOUT_FILENO);
            execl(script, script, directory.c_str(), nullptr);
            _exit(127);
        }
        close(ends[1]);
        char line[64];
        const auto length = read(ends[0], line, sizeof line);
        CHECK(length > 1);
        endpoints.assign(line, static_cast<std::size_t>(length - 1));
        close(ends[0]);
    }

    ~Member() {
        kill(process_, SIGKILL);
        waitpid(process_, nullptr, 0);
    }

    std::string endpoints;

private:
    pid_t process_;
};
