import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.util.Arrays;
import java.util.Base64;
import java.util.Properties;
import java.util.StringJoiner;

/** Rows ZOOKEEPER TABLE...: prints each row that Phoenix's JDBC driver reads, as the table and the base64 of its values. */
public class Rows {
  public static void main(String[] args) throws Exception {
    Properties settings = new Properties();
    settings.setProperty("phoenix.schema.isNamespaceMappingEnabled", "true");
    try (Connection connection = DriverManager.getConnection("jdbc:phoenix:" + args[0] + ":/hbase", settings)) {
      for (String table : Arrays.copyOfRange(args, 1, args.length)) {
        ResultSet rows = connection.createStatement().executeQuery("SELECT * FROM " + table);
        while (rows.next()) {
          StringJoiner values = new StringJoiner("|");
          for (int i = 1; i <= rows.getMetaData().getColumnCount(); i++) {
            values.add(rows.getString(i) == null ? "<null>" : rows.getString(i));
          }
          System.out.println(table + " " + Base64.getEncoder().encodeToString(values.toString().getBytes(StandardCharsets.UTF_8)));
        }
      }
    }
    Runtime.getRuntime().halt(0); // The driver's threads would keep it running.
  }
}
