//! The keys that pin threads. Each test has a process of its own, in which it can count them.

use std::fs;
use support::isolation::in_own_process;
use support::*;

fn allowed_cpus(task: &std::path::Path) -> String {
    let status = fs::read_to_string(task.join("status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap().trim().to_owned()
}

/// The CPUs that the thread whose name holds `name` may use.
fn cpus_of(name: &str) -> String {
    let is_named = |task: &std::path::PathBuf| fs::read_to_string(task.join("comm")).is_ok_and(|it| it.contains(name));
    let find = || fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path()).find(is_named);
    allowed_cpus(&wait_for(name, find))
}

#[test]
fn each_thread_goes_where_its_key_says() {
    in_own_process(&["taskset", "--cpu-list", "0,1"], || {
        let site = Site::new();
        let driver = json!({"threadingMode": "DEDICATED", "senderCpu": 0, "receiverCpu": 1});
        let config = with(&site.embedded(), json!({"driver": driver, "channel": udp()}));
        let mut source = source(&config);
        let mut sink = connected_sink(&with(&config, json!({"conductorCpu": 1})));
        assert_eq!(["sender", "receiver", "aconn-conductor"].map(cpus_of), ["0", "1", "1"]);
        assert_eq!(allowed_cpus("/proc/thread-self".as_ref()), "0-1");
        send(&mut sink, 0..100);
        assert_numbers(&read_messages(&mut source, 100), 0..100);

        let error = try_source(&with(&config, json!({"conductorCpu": 0}))).err().unwrap();
        assert_eq!(error.status, Status::InvalidConfig);
        assert_mentions(&error.message, &["conductorCpu is 0", "CPU 1"]);
        sink.close().unwrap();
        assert_eq!(cpus_of("aconn-conductor"), "0-1");
    });
}

#[test]
fn a_cpu_that_the_process_may_not_use_or_a_thread_that_is_not_there_is_refused() {
    in_own_process(&["taskset", "--cpu-list", "0"], || {
        let cases = [
            (json!({"conductorCpu": 1}), ["conductorCpu is 1", "only these CPUs: 0"]),
            (json!({"driver": {"conductorCpu": 1000}}), ["driver.conductorCpu is 1000", "only these CPUs: 0"]),
            (json!({"driver": {"senderCpu": 0}}), ["driver.senderCpu would be ignored", "SHARED"]),
        ];
        for (settings, parts) in cases {
            let error = try_source(&with(&Site::new().embedded(), settings)).err().unwrap();
            assert_eq!(error.status, Status::InvalidConfig);
            assert_mentions(&error.message, &parts);
        }
    });
}
