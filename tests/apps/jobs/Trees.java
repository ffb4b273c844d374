// Keeps many small objects alive while it makes more. The collectors say how long they paused it.
public class Trees {
  static Object[] build(int depth) {
    return depth == 0 ? new Object[0] : new Object[] {build(depth - 1), build(depth - 1)};
  }

  public static void main(String[] arguments) {
    Object[] kept = new Object[40];
    for (int i = 0; i < 2000; ++i) kept[i % kept.length] = build(14);
    long paused = 0;
    for (var one : java.lang.management.ManagementFactory.getGarbageCollectorMXBeans())
      paused += one.getCollectionTime();
    System.out.println("{\"fault\": " + paused / 1e3 + "}");
  }
}
