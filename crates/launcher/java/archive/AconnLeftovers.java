package io.aeron.archive;

import java.io.File;
import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import org.agrona.IoUtil;

/** What a start that failed has made. It would be in the way of another user's, and its cnc.dat may lack memory. */
final class AconnLeftovers {
    private static final List<String> OF_A_NEW_ARCHIVE = List.of(
            "aconn.identity", "aconn.pid", "aconn.unchecked", "aconn.witness", ArchiveMarkFile.FILENAME,
            ArchiveMarkFile.LINK_FILENAME, AconnWatch.CATALOGUE);

    private AconnLeftovers() {}

    /** Call it only while the directories are locked. */
    static void remove() throws IOException {
        if (!Boolean.getBoolean("aconn.attach")) {
            // The tool has found nothing in it but the files of a dead driver.
            IoUtil.delete(new File(System.getProperty("aeron.dir")).getCanonicalFile(), true);
        }
        File recordings = new File(System.getProperty("aeron.archive.dir")).getCanonicalFile();
        for (int index = 0; System.getProperty("aconn.made." + index) != null; index++) {
            File made = new File(System.getProperty("aconn.made." + index)).getCanonicalFile();
            String[] names = made.list();
            if (made.equals(recordings) && names != null && OF_A_NEW_ARCHIVE.containsAll(Arrays.asList(names))) {
                Arrays.stream(names).forEach(name -> new File(made, name).delete());
            }
            // One that holds anything else stays.
            made.delete();
        }
    }
}
