import java.math.BigDecimal;
import java.sql.*;
import java.util.*;

/** Browses the catalogue as a BI tool does, and prints what the PostgreSQL JDBC driver found. */
public class Metadata {
    static void print(String label, ResultSet rows, String... columns) throws SQLException {
        while (rows.next()) {
            List<String> cells = new ArrayList<>();
            for (String column : columns) cells.add(rows.getString(column));
            System.out.println(label + " " + String.join("|", cells));
        }
    }

    public static void main(String[] args) throws SQLException {
        try (Connection lake = DriverManager.getConnection(args[0], "analyst", System.getenv("PGPASSWORD"))) {
            DatabaseMetaData meta = lake.getMetaData();
            System.out.println("product " + meta.getDatabaseProductName());
            print("catalog", meta.getCatalogs(), "TABLE_CAT");
            print("schema", meta.getSchemas(), "TABLE_SCHEM");
            print("table", meta.getTables(null, "public", "%", new String[] {"TABLE", "VIEW"}), "TABLE_NAME", "TABLE_TYPE");
            print("column", meta.getColumns(null, "public", "entities", "%"), "COLUMN_NAME", "TYPE_NAME");
            print("key", meta.getPrimaryKeys(null, "public", "entities"), "COLUMN_NAME");
            print("foreign", meta.getImportedKeys(null, "public", "entities"), "FKCOLUMN_NAME");
            print("index", meta.getIndexInfo(null, "public", "entities", false, true), "INDEX_NAME");
            print("type", meta.getTypeInfo(), "TYPE_NAME");
            System.out.println("keywords " + !meta.getSQLKeywords().isEmpty());
            System.out.println("current " + lake.getSchema() + "|" + lake.isValid(60) + "|" + lake.getTransactionIsolation());

            lake.setAutoCommit(false);
            lake.setReadOnly(true);
            PreparedStatement query = lake.prepareStatement(
                "select canonical_key, current_amount_rub as amount, current_event_date as day from entities"
                    + " where source_system = ? and current_amount_rub > ? order by 1");
            query.setFetchSize(1);
            query.setString(1, "leads");
            query.setBigDecimal(2, new BigDecimal("1000000.25"));
            // From the fifth run on, the driver names the statement and asks for binary values.
            for (int run = 0; run < 7; run++) print("row", query.executeQuery(), "canonical_key", "amount", "day");
            lake.commit();
        }
    }
}
