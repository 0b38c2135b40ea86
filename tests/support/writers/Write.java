import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.channels.Channels;
import java.nio.charset.StandardCharsets;
import org.apache.arrow.memory.RootAllocator;
import org.apache.arrow.vector.*;
import org.apache.arrow.vector.ipc.*;

/** Writes the events on standard input, each "id a b n kind", in batches of 100: `java Write.java stream|file`. */
public class Write {
  public static void main(String[] arguments) throws Exception {
    var rows = new BufferedReader(new InputStreamReader(System.in)).lines().map(line -> line.split(" ")).toList();
    var memory = new RootAllocator();
    var id = new BigIntVector("id", memory);
    var a = new Float8Vector("a", memory);
    var b = new Float4Vector("b", memory);
    var n = new IntVector("n", memory);
    var kind = new VarCharVector("kind", memory);
    var out = Channels.newChannel(System.out);
    try (var root = VectorSchemaRoot.of(id, a, b, n, kind);
        ArrowWriter writer =
            arguments[0].equals("file") ? new ArrowFileWriter(root, null, out) : new ArrowStreamWriter(root, null, out)) {
      for (int start = 0; start < rows.size(); start += 100) {
        int count = Math.min(100, rows.size() - start);
        root.allocateNew();
        for (int i = 0; i < count; i++) {
          var row = rows.get(start + i);
          id.setSafe(i, Long.parseLong(row[0]));
          if (!row[1].equals("None")) a.setSafe(i, Double.parseDouble(row[1]));
          b.setSafe(i, Float.parseFloat(row[2]));
          n.setSafe(i, Integer.parseInt(row[3]));
          kind.setSafe(i, row[4].getBytes(StandardCharsets.UTF_8));
        }
        root.setRowCount(count);
        writer.writeBatch();
      }
    }
  }
}
