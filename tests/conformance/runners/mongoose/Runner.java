import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.logging.Level;
import java.util.logging.Logger;

/** Mongoose's runner of the conformance suite. Each task is a thread. */
public final class Runner {
    private static final PrintStream OUT = new PrintStream(System.out, true, UTF_8);
    private static final Commands COMMANDS = new Commands();

    private static final class Task {
        private final String number;
        private final ExecutorService executor = Executors.newSingleThreadExecutor();

        /** Null between commands. */
        private Thread busy;

        Task(String number) {
            this.number = number;
        }

        void say(String line) {
            OUT.println(number + " " + line);
        }

        void run(List<String> words) {
            setBusy(Thread.currentThread());
            String answer;
            try {
                answer = ("ok " + COMMANDS.run(words, this::say)).strip();
            } catch (Failure e) {
                answer = "error " + e.getMessage();
            } catch (InterruptedException e) {
                answer = "error CANCELLED";
            } catch (Throwable e) {
                e.printStackTrace();
                answer = "error BUG " + e.toString().replace('\n', ' ');
            }
            setBusy(null);
            say(answer.strip());
        }

        private synchronized void setBusy(Thread thread) {
            busy = thread;
            Thread.interrupted();
        }

        synchronized void cancel() {
            if (busy != null) {
                busy.interrupt();
            }
        }
    }

    private Runner() {}

    public static void main(String[] arguments) throws IOException {
        System.setOut(System.err);
        Logger.getLogger("").setLevel(Level.WARNING);
        Map<String, Task> tasks = new HashMap<>();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            List<String> words = List.of(line.split(" "));
            Task task = tasks.computeIfAbsent(words.getFirst(), Task::new);
            if (words.get(1).equals("cancel")) {
                tasks.computeIfAbsent(words.get(2), Task::new).cancel();
                task.say("ok");
            } else {
                task.executor.execute(() -> task.run(words.subList(1, words.size())));
            }
        }
        // Mongoose's threads would keep the JVM alive.
        System.exit(0);
    }
}
